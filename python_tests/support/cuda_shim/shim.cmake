# Builds the op library with its CUDA sources compiled for the host, and with no CPU kernels: CPU
# tensors take the CUDA path. memory.cpp supplies the callbacks of -fsanitize=thread.
set(HERE "${CMAKE_CURRENT_LIST_DIR}")
add_library(cuda OBJECT ${CUDA_KERNELS} "${HERE}/planted.cu")
set_source_files_properties(${CUDA_KERNELS} "${HERE}/planted.cu" PROPERTIES LANGUAGE CXX)
target_compile_definitions(cuda PRIVATE HK_TARGET=cuda HK_CUDA_SHIM)
target_include_directories(cuda PRIVATE "${HERE}")
target_compile_options(cuda PRIVATE -O1 -g1 -fno-strict-aliasing -Wno-maybe-uninitialized
  -fsanitize=thread,alignment,bounds -fno-sanitize-recover=all --param=tsan-instrument-func-entry-exit=0
  -ffp-contract=fast -fexpensive-optimizations)  # nvcc contracts multiply-adds

add_library(shim OBJECT "${HERE}/fibers.cpp" "${HERE}/gpus.cpp" "${HERE}/host_device.cpp"
                        "${HERE}/memory.cpp" "${HERE}/tensor_cores.cpp")
target_compile_options(shim PRIVATE -O3 -U_FORTIFY_SOURCE)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(cuda PRIVATE -mfma)
  target_compile_options(shim PRIVATE -mavx2 -mf16c)
endif()

target_sources(hoikernels_ops PRIVATE ${CUDA_SUPPORT})
target_link_libraries(hoikernels_ops PRIVATE shim cuda)
target_link_options(hoikernels_ops PRIVATE -fsanitize=address,alignment,bounds)
