# A relocatable tree for CMake and pkg-config, and a tarball of it.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sylvite)
set(data_folder ${CMAKE_INSTALL_DATADIR}/sylvite)
set(staging ${PROJECT_BINARY_DIR}/package)

install(TARGETS sylvite EXPORT sylvite INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY wrappers/include/sylvite TYPE INCLUDE)
install(FILES LICENSE ${SYLVITE_GENERATED_FOLDER}/Halide-LICENSE.txt
        DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/sylvite)

install(EXPORT sylvite NAMESPACE sylvite:: FILE sylvite-targets.cmake DESTINATION ${package_folder})
configure_package_config_file(cmake/sylvite-config.cmake.in ${staging}/sylvite-config.cmake
                              INSTALL_DESTINATION ${package_folder} PATH_VARS data_folder
                              NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(${staging}/sylvite-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${staging}/sylvite-config.cmake ${staging}/sylvite-config-version.cmake
        DESTINATION ${package_folder})

# What sylvite_add_kernel needs, in the layout of the source tree.
install(DIRECTORY cmake generators schedules DESTINATION ${data_folder} PATTERN "plan*" EXCLUDE)
install(FILES runtime/custom_kernel.h runtime/halide_runtime.h DESTINATION ${data_folder}/runtime)
install(FILES requirements/build.txt DESTINATION ${data_folder}/requirements)
# And sylvite_add_network.
install(DIRECTORY wrappers/python/sylvite/_onnx DESTINATION ${data_folder}/wrappers/python/sylvite
        FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)

block()
  file(RELATIVE_PATH includes_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  set(libs "")
  set(libs_private "")
  if(SYLVITE_SHARED)
    set(libs_private " -pthread -ldl")
  else()
    set(libs " -pthread -ldl")
  endif()
  configure_file(cmake/sylvite.pc.in ${staging}/sylvite.pc @ONLY)
endblock()
install(FILES ${staging}/sylvite.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME sylvite-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/\\.git" "/\\.venv" "/\\.[a-z]+_cache/" "/__pycache__/"
                                "^${PROJECT_SOURCE_DIR}/build/" "^${PROJECT_BINARY_DIR}/")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
