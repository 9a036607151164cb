# A libFuzzer program for each reader, which `make fuzz` builds and runs. They take a copy of the
# StableHLO layer that is compiled with the sanitizers, and the layers below as they are.
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)

get_target_property(sources gradix_stablehlo SOURCES)
add_library(sanitized_stablehlo OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(sanitized_stablehlo PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_compile_options(sanitized_stablehlo PUBLIC ${sanitizers} -O1 -gline-tables-only)
target_compile_definitions(sanitized_stablehlo PUBLIC _GLIBCXX_ASSERTIONS)
target_link_libraries(sanitized_stablehlo PUBLIC gradix_driver)
set_target_properties(sanitized_stablehlo PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

foreach(reader text bytecode)
  add_executable(fuzz_${reader} EXCLUDE_FROM_ALL ${reader}.cpp harness.cpp)
  target_link_libraries(fuzz_${reader} PRIVATE sanitized_stablehlo)
  target_link_options(fuzz_${reader} PRIVATE ${sanitizers})
endforeach()
