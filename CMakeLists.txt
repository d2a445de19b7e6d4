cmake_minimum_required(VERSION 3.26)
project(hoikernels LANGUAGES CXX)

option(HOIKERNELS_CUDA "Build the CUDA kernels if nvcc is found" ON)
option(HOIKERNELS_CUDA_SHIM "For tests: build only the CUDA sources, to run on the host" OFF)

set(OP_SOURCES
    csrc/core/common/device.cpp csrc/core/common/runtime_ops.cpp csrc/core/common/tensor.cpp
    csrc/core/graph/shapes.cpp csrc/core/graph/sort_op.cpp
    csrc/ops/aggregate/ops.cpp csrc/ops/dtw/ops.cpp csrc/ops/edge/box_ops.cpp csrc/ops/edge/ops.cpp csrc/core/broadcast/call.cpp
    csrc/ops/attention/ops.cpp csrc/ops/attention/weight_ops.cpp csrc/ops/product/ops.cpp
    csrc/ops/dtw_average/ops.cpp csrc/ops/dtw_search/ops.cpp
    csrc/ops/lie/align_ops.cpp csrc/ops/lie/chain_ops.cpp
    csrc/ops/lie/curve_ops.cpp csrc/ops/lie/layout.cpp csrc/ops/lie/mean_ops.cpp csrc/ops/lie/ops.cpp
    csrc/ops/gpnn/ops.cpp csrc/ops/lstm/ops.cpp csrc/ops/mlp/ops.cpp csrc/ops/roi/ops.cpp)
set(CPU_KERNELS
    csrc/ops/aggregate/cpu.cpp csrc/ops/dtw/cpu.cpp csrc/ops/dtw/pairs_cpu.cpp csrc/ops/edge/cpu.cpp
    csrc/ops/dtw_average/cpu.cpp csrc/ops/dtw_search/cpu.cpp
    csrc/ops/lie/cpu.cpp csrc/ops/lie/align_cpu.cpp csrc/ops/lie/chain_cpu.cpp csrc/ops/lie/curves_cpu.cpp
    csrc/ops/lie/wide_cpu.cpp csrc/ops/lstm/cpu.cpp csrc/ops/mlp/cpu.cpp
    csrc/ops/attention/cpu.cpp csrc/ops/attention/dense_cpu.cpp
    csrc/ops/product/cpu.cpp csrc/ops/gpnn/cpu.cpp csrc/ops/roi/cpu.cpp)
set(CUDA_KERNELS
    csrc/core/common/upload.cu csrc/core/graph/sort.cu
    csrc/ops/aggregate/cuda.cu csrc/ops/dtw/cuda.cu csrc/ops/dtw/few_channels.cu csrc/ops/dtw/fused.cu
    csrc/ops/dtw/differences.cu csrc/ops/dtw/stored.cu csrc/ops/dtw/pairs.cu
    csrc/ops/dtw_average/cuda.cu csrc/ops/dtw_search/cuda.cu
    csrc/ops/edge/cuda.cu csrc/ops/lie/cuda.cu csrc/ops/lie/curves.cu csrc/ops/lie/wide.cu
    csrc/ops/lie/align.cu csrc/ops/lie/chain.cu
    csrc/ops/attention/cuda.cu csrc/ops/gpnn/cuda.cu csrc/ops/lstm/cuda.cu
    csrc/ops/mlp/cuda.cu csrc/ops/roi/cuda.cu)
set(CUDA_SUPPORT csrc/core/common/cublas.cpp)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# torch is loaded first, so its libraries need no search path.
set(CMAKE_SKIP_RPATH ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
function(find_python_package name result)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('${name}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()
find_python_package(torch TORCH_FOLDER)

include_directories(csrc)
# conda's torch keeps its headers with those of the environment, above Python's own.
find_path(TORCH_HEADERS torch/headeronly/util/Half.h PATHS "${TORCH_FOLDER}/include" "${Python_INCLUDE_DIRS}/.."
          NO_DEFAULT_PATH NO_CACHE REQUIRED)
include_directories(SYSTEM "${TORCH_HEADERS}")
add_compile_definitions(TORCH_TARGET_VERSION=0x020a000000000000)  # the stable ABI of torch 2.10
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wno-psabi;-fno-math-errno>")

# Masks of lanes are joined by & and |, which clang takes for a slip.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-bitwise-conditional-parentheses>")

add_library(hoikernels_ops MODULE ${OP_SOURCES})
target_link_libraries(hoikernels_ops PRIVATE "${TORCH_FOLDER}/lib/libtorch_cpu.so" ${CMAKE_DL_LIBS})

if(HOIKERNELS_CUDA_SHIM)
  include(python_tests/support/cuda_shim/shim.cmake)
  return()
endif()

target_sources(hoikernels_ops PRIVATE csrc/core/common/interrupt.cpp csrc/core/simd/isa.cpp)
target_link_options(hoikernels_ops PRIVATE LINKER:--no-undefined,--gc-sections LINKER:--exclude-libs,ALL
                                            $<$<CONFIG:Release>:-s>)

# The baseline is linked first, so its copy of any inline function that targets share is kept.
function(add_cpu_target name pack_bytes)
  add_library(${name} OBJECT ${CPU_KERNELS})
  target_compile_definitions(${name} PRIVATE HK_TARGET=${name} HK_PACK_BYTES=${pack_bytes})
  target_compile_options(${name} PRIVATE -ffp-contract=fast ${ARGN})
  target_link_libraries(hoikernels_ops PRIVATE ${name})
endfunction()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Interleaves independent chains of arithmetic, which GCC otherwise leaves one after the other.
  set_source_files_properties(csrc/ops/dtw/pairs_cpu.cpp csrc/ops/lie/cpu.cpp
                              PROPERTIES COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
  # A second copy of each loop for strides of 1 would add size and no speed.
  set_source_files_properties(csrc/ops/aggregate/cpu.cpp csrc/ops/edge/cpu.cpp
                              PROPERTIES COMPILE_OPTIONS -fno-version-loops-for-strides)
  # A loop of a few cycles is a tenth slower across two cache lines.
  set_property(SOURCE csrc/ops/aggregate/cpu.cpp APPEND PROPERTY COMPILE_OPTIONS -falign-loops=64)
endif()
# Long runs of arithmetic without loops, on which higher levels only spend time.
set_source_files_properties(csrc/ops/lie/wide_cpu.cpp PROPERTIES COMPILE_OPTIONS
  "$<$<AND:$<CXX_COMPILER_ID:GNU>,$<NOT:$<BOOL:$<TARGET_PROPERTY:FOR_SIZE>>>>:-O1;-fexpensive-optimizations>")
# These only check arguments, and are half the size so.
set(CHECKING_SOURCES ${OP_SOURCES})
list(FILTER CHECKING_SOURCES INCLUDE REGEX "ops\\.cpp$")
set_source_files_properties(${CHECKING_SOURCES} PROPERTIES COMPILE_OPTIONS -Os)
add_cpu_target(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(baseline PRIVATE -Os)  # as only processors without AVX2 run it
  set_target_properties(baseline PROPERTIES FOR_SIZE ON)
  set(AVX2_FLAGS -mavx2 -mfma -mf16c)
  add_cpu_target(avx2 32 ${AVX2_FLAGS})
  add_cpu_target(avx512 64 ${AVX2_FLAGS} -mavx512f -mavx512vl -mavx512dq -mavx512bw
                 -mprefer-vector-width=512)
endif()

if(HOIKERNELS_CUDA)
  find_program(NVCC nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin NO_CACHE)
endif()
if(NVCC)
  include(cmake/cuda_architectures.cmake)
  set(CMAKE_CUDA_COMPILER "${NVCC}" CACHE FILEPATH "")
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  choose_cuda_architectures(ARCHITECTURE_FLAGS ARCHITECTURE_NAMES "7.5;8.0;9.0+PTX")
  set(CMAKE_CUDA_FLAGS_RELEASE -DNDEBUG)  # nvcc's -O3 is for the host code, which only launches
  add_library(cuda OBJECT ${CUDA_KERNELS})
  set_target_properties(cuda PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_definitions(cuda PRIVATE HK_TARGET=cuda)
  target_compile_options(cuda PRIVATE ${ARCHITECTURE_FLAGS} --expt-relaxed-constexpr -Xfatbin=-compress-all
                                      -Xcompiler=-Os)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 13)
    # CUDA 12.8 has this denser format too, but drivers before 12.4 cannot read it.
    target_compile_options(cuda PRIVATE --compress-mode=size)
    set_source_files_properties(csrc/ops/lie/wide.cu PROPERTIES COMPILE_OPTIONS -Ofc=min)
  endif()
  target_sources(hoikernels_ops PRIVATE ${CUDA_SUPPORT} csrc/core/common/cuda_status.cpp)
  target_link_libraries(hoikernels_ops PRIVATE cuda CUDA::cudart_static)
else()
  message(WARNING "Building hoikernels for the CPU only: nvcc was not found, or HOIKERNELS_CUDA=0.")
  target_sources(hoikernels_ops PRIVATE csrc/core/common/cuda_absent.cpp)
endif()

find_python_package(pybind11 PYBIND11_FOLDER)
find_package(pybind11 CONFIG REQUIRED PATHS "${PYBIND11_FOLDER}" NO_DEFAULT_PATH)
pybind11_add_module(_native NO_EXTRAS
  csrc/parsers/module.cpp csrc/parsers/amc.cpp csrc/parsers/ntu.cpp csrc/parsers/number_table.cpp)
# Without torch's headers: the copy of pybind11 among those of torch 2.11 refuses the stable ABI.
set_target_properties(_native PROPERTIES INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/csrc")
target_compile_definitions(_native PRIVATE
  HK_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
  HK_CUDA_VERSION="${CUDAToolkit_VERSION}"
  HK_CUDA_ARCHITECTURES="${ARCHITECTURE_NAMES}")
