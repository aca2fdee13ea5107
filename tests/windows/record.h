// What the doubles share: a folder, named by DOUBLES_FOLDER, with their inputs and their records.

#pragma once

#include <windows.h>

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

#define EXPORT extern "C" __declspec(dllexport)

inline FILE *open_file(const char *name, const char *mode) {
    return std::fopen((std::getenv("DOUBLES_FOLDER") + std::string("\\") + name).c_str(), mode);
}

inline std::string read_file(const char *name) {
    std::string content;
    FILE *file = open_file(name, "rb");
    for (int byte; (byte = std::fgetc(file)) != EOF;) content += char(byte);
    std::fclose(file);
    return content;
}

inline void write_file(const char *name, const std::string &content, const char *mode = "wb") {
    FILE *file = open_file(name, mode);
    std::fwrite(content.data(), 1, content.size(), file);
    std::fclose(file);
}

// Adds a line to calls.log.
inline void record(const char *format, ...) {
    char line[500];
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    write_file("calls.log", line + std::string("\n"), "ab");
}
