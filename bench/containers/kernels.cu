using namespace kiln;

template <class Word>
struct alignas(2 * sizeof(Word)) Slot {
  Word key;
  Word value;
};

// One to one, so that the keys are distinct.
template <class Word>
__device__ Word scramble(Word word) {
  for (int round = 0; round < 3; ++round) {
    word = (word ^ word >> (4 * sizeof(Word))) * (Word)0x2545f4914f6cdd1dull;
  }
  return word;
}

// `step` is 'd' to draw the keys, 'w' to write a random slot for each, and 'r' to read it.
template <class Word>
__global__ void bare(char step, Span<Word> keys, Word* values, Span<Slot<Word>> slots,
                     Word* results) {
  const i64 i = thread_index();
  if (i >= keys.size()) {
    return;
  }
  if (step == 'd') {
    keys[i] = scramble<Word>(i);
    values[i] = i;
    return;
  }
  const Word key = keys[i];
  Slot<Word>& slot = slots[__umul64hi(key * 0x9e3779b97f4a7c15ull, slots.size())];
  if (step == 'w') {
    slot = {key, values[i]};
  } else {
    results[i] = slot.value;
  }
}
