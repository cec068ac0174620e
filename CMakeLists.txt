cmake_minimum_required(VERSION 3.21)
project(dali_sampletrack LANGUAGES CXX)

option(SAMPLETRACK_PLUGIN "Build the DALI plugin" ON)
option(SAMPLETRACK_BINDING "Build the Python binding" ${SAMPLETRACK_PLUGIN})
option(SAMPLETRACK_ZLIB "Read deflated data; turned off only to test a host that lacks zlib" ON)
option(SAMPLETRACK_TESTS "Build the C++ tests" OFF)
set(SAMPLETRACK_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 32)

find_package(Threads REQUIRED)

if(SAMPLETRACK_BINDING)
  set(python_parts Development.Module)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter ${python_parts})
if(SAMPLETRACK_PLUGIN)
  set(probe_arguments dali)
endif()
execute_process(
  COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/native/packaging/dali_build.py"
          ${probe_arguments}
  OUTPUT_FILE "${PROJECT_BINARY_DIR}/dali.cmake" COMMAND_ERROR_IS_FATAL ANY)
include("${PROJECT_BINARY_DIR}/dali.cmake")

# The headers come from NVIDIA's CUDA 12 wheels, or failing that from a toolkit or a later wheel.
if(NOT CUDA_INCLUDES MATCHES "cufile" OR NOT CUDA_INCLUDES MATCHES "cuda_runtime")
  set(places ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda ${CUDA_WHEELS})
  find_path(CUDA_TOOLKIT_INCLUDE cuda.h REQUIRED HINTS ${places} PATH_SUFFIXES include)
  find_path(CUFILE_INCLUDE cufile.h REQUIRED HINTS ${places} PATH_SUFFIXES include)
  set(CUDA_INCLUDES "${CUDA_TOOLKIT_INCLUDE};${CUDA_TOOLKIT_INCLUDE}/cccl;${CUFILE_INCLUDE}")
endif()

if(SAMPLETRACK_PLUGIN)
  add_compile_definitions(_GLIBCXX_USE_CXX11_ABI=${DALI_ABI})
endif()
if(SAMPLETRACK_SANITIZE)
  add_compile_options(-fsanitize=${SAMPLETRACK_SANITIZE} -fno-sanitize-recover=all -g1
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${SAMPLETRACK_SANITIZE})
endif()

# One shared library, so that the plugin and the binding see the same readers.
set(layers base array order storage formats dataset listing reading sequences gpu)
list(TRANSFORM layers REPLACE ".+" "native/\\0/*.cc")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layers})
if(SAMPLETRACK_ZLIB)
  find_package(ZLIB)
  if(NOT ZLIB_FOUND)
    message(FATAL_ERROR "zlib's headers are missing: install zlib1g-dev (Debian, Ubuntu), "
                        "zlib-devel (Red Hat) or zlib (conda).")
  endif()
  set(zlib ZLIB::ZLIB)
else()
  list(TRANSFORM sources REPLACE "formats/inflate.cc$" "tests/no_inflate.cc")
endif()
add_library(sampletrack SHARED ${sources})
target_include_directories(sampletrack PUBLIC native)
target_include_directories(sampletrack SYSTEM PRIVATE ${CUDA_INCLUDES})
target_compile_options(sampletrack PRIVATE -Wall -Wextra -fno-semantic-interposition)
# Or it would call the binding's copies of templates, which are compiled for size.
target_link_options(sampletrack PRIVATE LINKER:-Bsymbolic-functions)
# The samplers' draws must have the same bits whether or not a machine can fuse multiplications.
target_compile_options(sampletrack PRIVATE -ffp-contract=off)
target_link_libraries(sampletrack PUBLIC Threads::Threads PRIVATE ${zlib} ${CMAKE_DL_LIBS})
target_precompile_headers(sampletrack PRIVATE
  <algorithm> <functional> <memory> <mutex> <optional> <span> <sstream> <string> <vector>)
# -DCMAKE_UNITY_BUILD=ON more than halves the compile time, but GCC then takes sources for headers.
if(CMAKE_UNITY_BUILD)
  target_compile_options(sampletrack PRIVATE -Wno-subobject-linkage)
endif()

if(SAMPLETRACK_PLUGIN)
  add_library(dali INTERFACE)
  target_include_directories(dali SYSTEM INTERFACE "${DALI_INCLUDE}" ${CUDA_INCLUDES})
  target_link_directories(dali INTERFACE "${DALI_LIB}")
  target_link_libraries(dali INTERFACE -ldali -ldali_core)

  file(GLOB sources CONFIGURE_DEPENDS native/operator/*.cc)
  add_library(dali_sampletrack SHARED ${sources})
  target_compile_options(dali_sampletrack PRIVATE -Wall -Wno-free-nonheap-object)
  target_link_libraries(dali_sampletrack PRIVATE sampletrack dali)
  # libdali needs no path: DALI has loaded it before it loads a plugin.
  set_target_properties(dali_sampletrack PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS dali_sampletrack LIBRARY DESTINATION dali_sampletrack/_lib)

  # What it takes to compile the operator for another release of DALI.
  set(shipped dali_sampletrack/_lib/sources)
  install(DIRECTORY native/operator DESTINATION ${shipped})
  install(DIRECTORY native/ DESTINATION ${shipped} FILES_MATCHING PATTERN *.h
          REGEX "/native/(binding|packaging|tests)$" EXCLUDE)
  # The wheel that has these would hide a DALI in another site-packages, so it is no dependency.
  find_path(CCCL_INCLUDE nv/target REQUIRED HINTS ${CUDA_INCLUDES} NO_DEFAULT_PATH NO_CACHE)
  install(DIRECTORY "${CCCL_INCLUDE}/nv" DESTINATION ${shipped}/cccl PATTERN *.py* EXCLUDE)
endif()

if(SAMPLETRACK_BINDING)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
  file(GLOB sources CONFIGURE_DEPENDS native/binding/*.cc)
  nanobind_add_module(_native NB_SUPPRESS_WARNINGS ${sources})
  # Its parts share nanobind's headers, which take most of the time to compile.
  set_target_properties(_native PROPERTIES UNITY_BUILD ON)
  target_link_libraries(_native PRIVATE sampletrack)
  target_compile_definitions(_native PRIVATE
    SAMPLETRACK_DALI_VERSION="${DALI_VERSION}" SAMPLETRACK_DALI_CUDA=${DALI_CUDA})
  set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS sampletrack _native LIBRARY DESTINATION dali_sampletrack/_lib)
endif()

if(SAMPLETRACK_TESTS)
  enable_testing()
  add_subdirectory(native/tests)
endif()
