add_executable(gradix_bench arrays.cpp fma_peak.cpp loops.cpp main.cpp networks.cpp operations.cpp)
target_include_directories(gradix_bench PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(gradix_bench PRIVATE gradix::gradix fmt::fmt Threads::Threads)
set_source_files_properties(fma_peak.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
