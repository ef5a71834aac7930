// Runs a Node whose libraries are appended to this program, each as its length in 8 bytes and its content, in the order
// in which they can be loaded. The file's last 8 bytes are the offset of the first.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

// The C++ name of node::Start(int, char**).
#define NODE_START "_ZN4node5StartEiPPc"

static uint64_t read_number(int file) {
  uint64_t number;
  if (read(file, &number, sizeof number) != sizeof number) errx(1, "this program is cut short");
  return number;
}

static void load_next_library(int file) {
  uint64_t length = read_number(file);
  // The copy stays open, because the loader would take a second library of the same path for the first.
  int copy = memfd_create("library", MFD_CLOEXEC);
  if (sendfile(copy, file, NULL, length) != (ssize_t)length) err(1, "cannot copy a library");

  char path[64];
  snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
  if (dlopen(path, RTLD_NOW | RTLD_GLOBAL) == NULL) errx(1, "%s", dlerror());
}

int main(int argc, char **argv) {
  int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
  off_t end = lseek(file, -8, SEEK_END);
  lseek(file, read_number(file), SEEK_SET);
  while (lseek(file, 0, SEEK_CUR) < end) load_next_library(file);
  close(file);

  int (*start)(int, char **) = dlsym(RTLD_DEFAULT, NODE_START);
  if (start == NULL) errx(1, "%s", dlerror());
  return start(argc, argv);
}
