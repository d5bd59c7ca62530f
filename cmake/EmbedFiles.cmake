# Writes OUTPUT, a C++ file that defines each of SYMBOLS as the bytes of its file among INPUTS. See
# kiln_embed.
set(source "#include \"embedded/${GROUP}.hpp\"\n")
foreach(input symbol IN ZIP_LISTS INPUTS SYMBOLS)
  file(READ ${input} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND source "constinit const std::string_view kiln::embedded::${symbol} = \"${escaped}\";\n")
endforeach()
file(WRITE ${OUTPUT} "${source}")
