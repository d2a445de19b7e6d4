# Builds the op library with its CUDA sources compiled for the host, under the sanitizers, and with
# no CPU kernels: CPU tensors take the CUDA path.
set(SANITIZERS -fsanitize=address,alignment,bounds -fno-sanitize-recover=all)
add_library(cuda OBJECT ${CUDA_KERNELS})
set_source_files_properties(${CUDA_KERNELS} PROPERTIES LANGUAGE CXX)
target_compile_definitions(cuda PRIVATE HK_TARGET=cuda HK_CUDA_SHIM)
target_include_directories(cuda PRIVATE "${CMAKE_CURRENT_LIST_DIR}")
target_compile_options(cuda PRIVATE -O1 -g1 -fno-strict-aliasing -Wno-maybe-uninitialized ${SANITIZERS})

target_sources(hoikernels_ops PRIVATE ${CUDA_SUPPORT} "${CMAKE_CURRENT_LIST_DIR}/fibers.cpp"
                                      "${CMAKE_CURRENT_LIST_DIR}/host_device.cpp")
target_link_libraries(hoikernels_ops PRIVATE cuda)
target_link_options(hoikernels_ops PRIVATE ${SANITIZERS})
