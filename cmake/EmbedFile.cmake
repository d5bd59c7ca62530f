# Writes OUTPUT, a C++ file that defines SYMBOL as the bytes of INPUT. See kiln_embed.
file(READ ${INPUT} hex HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
file(WRITE ${OUTPUT}
  "#include <string_view>\n"
  "namespace kiln::embedded {\n"
  "extern const std::string_view ${SYMBOL};\n"
  "constinit const std::string_view ${SYMBOL} = \"${escaped}\";\n"
  "}\n")
