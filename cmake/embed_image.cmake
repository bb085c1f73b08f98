# Writes compiled GPU code, or none, as a header.
#   cmake [-DIMAGE=...] -DMAJOR=... -DOUTPUT=... -P embed_image.cmake
set(hex "")
if(IMAGE)
  file(READ ${IMAGE} hex HEX)
endif()
string(REGEX REPLACE ".." "\\\\x\\0" bytes "${hex}")
file(WRITE ${OUTPUT}
     "#pragma once\n#include <string_view>\nnamespace sylvite::tensor_cores {\n"
     "alignas(8) constexpr char bytes[] = \"${bytes}\";\n"
     "constexpr std::string_view image(bytes, sizeof(bytes) - 1);\n"
     "constexpr int toolkit_major = ${MAJOR};\n}\n")
