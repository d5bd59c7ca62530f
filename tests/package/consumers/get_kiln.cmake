# The two ways in which a project gets kiln::kiln.
if(KILN_URL)
  include(FetchContent)
  FetchContent_Declare(kiln GIT_REPOSITORY ${KILN_URL} GIT_TAG ${KILN_TAG})
  FetchContent_MakeAvailable(kiln)
else()
  find_package(kiln 0.1 REQUIRED)
endif()
