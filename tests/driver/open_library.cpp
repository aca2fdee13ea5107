// Opens the library that its argument names.

#include <dlfcn.h>

#include <cstdio>

int main(int, char **arguments) { std::puts(dlopen(arguments[1], RTLD_NOW) ? "the library is open" : dlerror()); }
