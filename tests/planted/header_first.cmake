# Writes OUTPUT: INPUT, the queue's source, with a planted fault. It makes a packet's header valid
# before it writes the rest.
file(READ ${INPUT} source)
string(REGEX REPLACE
  "(  std::copy\\([^\n]*slot \\+ 1\\);\n)(  std::atomic_ref\\(\\*slot\\)\\.store[^\n]*\n)"
  "\\2  std::atomic_signal_fence(std::memory_order_seq_cst);\n\\1"
  mutant "${source}")
if(mutant STREQUAL source)
  message(FATAL_ERROR "${INPUT} no longer has the two lines that this script swaps")
endif()
file(WRITE ${OUTPUT} "${mutant}")
