add_library(double_driver OBJECT call.cc driver.cc machine.cc memory.cc streams.cc)
target_link_libraries(double_driver PUBLIC test_settings Threads::Threads)
target_precompile_headers(double_driver PRIVATE call.h)
set_target_properties(double_driver PROPERTIES POSITION_INDEPENDENT_CODE ON)

# The driver and cuFile, for the C++ tests, which make them fail in every way.
add_library(gpu_double SHARED cufile.cc)
target_link_libraries(gpu_double PRIVATE double_driver)

add_library(system_files SHARED system_files.cc)
target_link_libraries(system_files PRIVATE test_settings ${CMAKE_DL_LIBS})
target_compile_options(system_files PRIVATE -U_FORTIFY_SOURCE)

if(SAMPLETRACK_PLUGIN)
  # The driver and the runtime, under the real DALI, CuPy and cuFile. It has a folder to itself, so
  # that no program finds it by accident.
  add_library(hosted_double SHARED hosted/copies.cc hosted/devices.cc hosted/inspection.cc
              hosted/linking.cc hosted/modules.cc hosted/ordering.cc hosted/runtime.cc)
  target_link_libraries(hosted_double PRIVATE double_driver ${CMAKE_DL_LIBS})
  target_link_options(hosted_double PRIVATE -Wl,-Bsymbolic)
  set_target_properties(hosted_double PROPERTIES OUTPUT_NAME cuda SOVERSION 1 UNITY_BUILD ON
                        LIBRARY_OUTPUT_DIRECTORY hosted)
endif()
