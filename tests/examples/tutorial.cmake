# With SOURCE, writes the C++ blocks of the Markdown PAGE there as one program.
# With PROGRAM, checks that it prints what the page's text blocks show.

function(join_blocks language result)
  file(READ ${PAGE} rest)
  set(joined "")
  while(rest MATCHES "```${language}\n([^`]*)```(.*)")
    string(APPEND joined "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
  endwhile()
  set(${result} "${joined}" PARENT_SCOPE)
endfunction()

if(SOURCE)
  join_blocks(cpp code)
  file(WRITE ${SOURCE} "#include <gradix/gradix.h>\n#include <iostream>\nint main() {\n${code}}\n")
else()
  join_blocks(text shown)
  execute_process(COMMAND ${PROGRAM} OUTPUT_VARIABLE printed COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "\\(at [^\n]*tutorial.cpp:[0-9]+\\)" "(at main.cpp:2)" printed "${printed}")
  if(NOT printed STREQUAL shown)
    message(FATAL_ERROR "The page shows:\n${shown}\nThe program prints:\n${printed}")
  endif()
endif()
