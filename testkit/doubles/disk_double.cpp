// A preload that spoils the calls which change files under CUDA_CACHE_PATH. DISK_DOUBLE says how:
//   read-only   each fails, as on such a file system, where root fails too
//   full        a write stores half of its bytes, and the next one fails
//   a number    the process is killed at that call; a write stores half of its bytes first

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define REAL(name) ((decltype(&name))dlsym(RTLD_NEXT, #name))

static bool is_mode(const char *mode) { return !std::strcmp(std::getenv("DISK_DOUBLE"), mode); }

static bool is_cached(const char *path) {
    const char *folder = std::getenv("CUDA_CACHE_PATH");
    return !std::strncmp(path, folder, std::strlen(folder));
}

static bool is_cached(int descriptor) {
    char link[40], path[4096] = {};
    std::snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && is_cached(path);
}

static bool is_fatal() {
    static std::atomic<int> calls;
    return ++calls == std::atoi(std::getenv("DISK_DOUBLE"));
}

template <class File> bool fails(File file) {
    if (!is_cached(file)) return false;
    if (is_fatal()) raise(SIGKILL);
    errno = EROFS;
    return is_mode("read-only");
}

extern "C" {
int mkdir(const char *path, mode_t mode) { return fails(path) ? -1 : REAL(mkdir)(path, mode); }
int unlink(const char *path) { return fails(path) ? -1 : REAL(unlink)(path); }
int rename(const char *from, const char *to) { return fails(to) ? -1 : REAL(rename)(from, to); }
int ftruncate64(int file, off64_t size) { return fails(file) ? -1 : REAL(ftruncate64)(file, size); }
int futimens(int file, const timespec times[2]) { return fails(file) ? -1 : REAL(futimens)(file, times); }

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return (flags & O_ACCMODE) != O_RDONLY && fails(path) ? -1 : REAL(open64)(path, flags, mode);
}

ssize_t write(int file, const void *bytes, size_t count) {
    if (!is_cached(file)) return REAL(write)(file, bytes, count);
    if (is_fatal()) REAL(write)(file, bytes, count / 2), raise(SIGKILL);
    // The ledger's few bytes fit into the block that it has.
    if (!is_mode("full") || count <= 64) return REAL(write)(file, bytes, count);
    if (lseek(file, 0, SEEK_CUR) == 0) return REAL(write)(file, bytes, count / 2);
    errno = ENOSPC;
    return -1;
}
}
