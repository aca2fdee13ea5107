// A program between the launcher and the one under test. Its first argument says what it does:
//   start PROGRAM ...   runs that with an empty environment, and exits with its code
//   pause PROGRAM ...   the same, but creates it suspended and checks that it is
//   echo ...            prints each argument in brackets, and then its input
//   exit CODE           exits with that hexadecimal code
//   code PROGRAM ...    runs that and prints its whole exit code
//   kill PROGRAM ...    runs that, kills it when the file `ready` appears, and exits

#include <windows.h>

#include <cstdio>
#include <cwchar>

#define EXPECT(condition) ((condition) ? (void)0 : (std::printf("failed: %s\n", #condition), exit(100)))

int wmain(int count, wchar_t **words) {
    auto is = [&](const wchar_t *action) { return !wcscmp(words[1], action); };
    if (is(L"exit")) return wcstoul(words[2], nullptr, 16);
    if (is(L"echo")) {
        char text[1000];
        for (int i = 2; i < count; i++) {
            WideCharToMultiByte(CP_UTF8, 0, words[i], -1, text, sizeof text, nullptr, nullptr);
            std::printf("[%s]", text);
        }
        for (int letter; (letter = std::getchar()) != EOF;) std::putchar(letter);
        std::fputs("to stderr", stderr);
        return 0;
    }

    wchar_t spaced[20], empty[2] = {};
    swprintf(spaced, 20, L" %ls ", words[1]);
    wchar_t *line = wcsstr(GetCommandLineW(), spaced) + wcslen(spaced);
    STARTUPINFOW startup = {sizeof startup};
    PROCESS_INFORMATION child;
    DWORD flags = CREATE_UNICODE_ENVIRONMENT | (is(L"pause") ? CREATE_SUSPENDED : 0), code;
    void *environment = is(L"start") || is(L"pause") ? empty : nullptr;
    EXPECT(CreateProcessW(nullptr, line, nullptr, nullptr, TRUE, flags, environment, nullptr, &startup, &child));
    if (is(L"pause")) EXPECT(ResumeThread(child.hThread) == 1);
    if (is(L"kill")) {
        while (GetFileAttributesA("ready") == INVALID_FILE_ATTRIBUTES) {
            EXPECT(WaitForSingleObject(child.hProcess, 10) == WAIT_TIMEOUT);
        }
        EXPECT(TerminateProcess(child.hProcess, 0));
    }
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &code);
    if (!is(L"code")) return code;
    std::printf("%lx\n", code);
    return 0;
}
