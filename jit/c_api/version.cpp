#include "kiln/kiln.h"

const char* kiln_version() {
  return KILN_VERSION;
}
