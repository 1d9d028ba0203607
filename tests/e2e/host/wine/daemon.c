/* A daemon for the tests under Wine.
 *
 *   daemon NAME PORT [slow | deaf | parent | breakaway]   holds PORT, and notes its starts and stops in `events`
 *   daemon --exists FILE                                  exits 0 if FILE exists
 *   daemon --echo ARGUMENT...                             prints its arguments and the variable Mixed
 *   daemon --service NAME                                 prints the state of a service and its checkpoint
 *   daemon --stop NAME PORT...                            stops a service; exits 0 if every PORT is free the moment that it has
 *   daemon --ctrl-c COMMAND                               runs COMMAND in a console, and presses Ctrl-C once `press` exists
 */
#include <winsock2.h>
#include <windows.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static HANDLE asked;

static BOOL WINAPI on_event(DWORD event) {
    (void)event;
    return SetEvent(asked);
}

static void note(const char *what, const char *name) {
    char line[100];
    DWORD written;
    HANDLE lock = CreateMutexA(NULL, FALSE, "Global\\events");
    WaitForSingleObject(lock, INFINITE);
    HANDLE file = CreateFileA("events", FILE_APPEND_DATA, 7, NULL, OPEN_ALWAYS, 0, NULL);
    WriteFile(file, line, snprintf(line, sizeof line, "%s %s\n", what, name), &written, NULL);
    CloseHandle(file);
    ReleaseMutex(lock);
}

static HANDLE start(char *line, DWORD flags) {
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION process = {0};
    CreateProcessA(NULL, line, NULL, NULL, FALSE, flags, NULL, NULL, &startup, &process);
    return process.hProcess;
}

static int exists(const char *file) { return GetFileAttributesA(file) != INVALID_FILE_ATTRIBUTES; }

static int show_service(const char *name) {
    SERVICE_STATUS status;
    SC_HANDLE service = OpenServiceA(OpenSCManagerA(NULL, NULL, SC_MANAGER_CONNECT), name, SERVICE_QUERY_STATUS);
    if (!QueryServiceStatus(service, &status)) return 1;
    const char *states[] = {"", "stopped", "start-pending", "stop-pending", "running"};
    printf("%s %lu %lu", states[status.dwCurrentState], status.dwCheckPoint, status.dwServiceSpecificExitCode);
    return 0;
}

static int hold(const char *port) {
    WSADATA sockets;
    WSAStartup(MAKEWORD(2, 2), &sockets);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(atoi(port))};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    SOCKET listener = socket(AF_INET, SOCK_STREAM, 0);
    return !bind(listener, (struct sockaddr *)&address, sizeof address) && !listen(listener, 200);
}

static int stop_service(const char *name, char **ports) {
    SERVICE_STATUS status;
    SC_HANDLE manager = OpenSCManagerA(NULL, NULL, SC_MANAGER_CONNECT);
    SC_HANDLE service = OpenServiceA(manager, name, SERVICE_QUERY_STATUS | SERVICE_STOP);
    /* A service takes no control in its first moments. */
    while (QueryServiceStatus(service, &status) && status.dwCurrentState != SERVICE_STOPPED) {
        if (status.dwCurrentState != SERVICE_STOP_PENDING) ControlService(service, SERVICE_CONTROL_STOP, &status);
        Sleep(2);
    }
    while (*ports)
        if (!hold(*ports++)) return 2;
    return status.dwCurrentState != SERVICE_STOPPED;
}

static int press_ctrl_c(char *line) {
    DWORD code;
    FreeConsole();
    AllocConsole();
    HANDLE process = start(line, 0);
    while (!exists("press")) Sleep(20);
    SetConsoleCtrlHandler(NULL, TRUE);
    GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0);
    WaitForSingleObject(process, INFINITE);
    return GetExitCodeProcess(process, &code) ? (int)code : 99;
}

int main(int count, char **words) {
    if (!strcmp(words[1], "--exists")) return !exists(words[2]);
    if (!strcmp(words[1], "--service")) return show_service(words[2]);
    if (!strcmp(words[1], "--stop")) return stop_service(words[2], words + 3);
    if (!strcmp(words[1], "--ctrl-c")) return press_ctrl_c(words[2]);
    if (!strcmp(words[1], "--echo")) {
        for (int line = 0; line < 150; line++) printf("filler %d\n", line);
        for (int index = 2; index < count; index++) printf("<%s>", words[index]);
        return printf("%s\n", getenv("Mixed")) < 0;
    }
    const char *name = words[1], *manner = count > 3 ? words[3] : "";
    asked = CreateEventA(NULL, TRUE, FALSE, NULL);
    SetConsoleCtrlHandler(on_event, TRUE);
    if (!hold(words[2])) {
        note("clash", name);
        return 1;
    }
    if (!strcmp(manner, "parent") || !strcmp(manner, "breakaway")) {
        /* As containerd starts a shim: in its own console. The shim does not end when it is asked to. */
        char line[100];
        snprintf(line, sizeof line, "daemon.exe %s-shim %s deaf", name, count > 4 ? words[4] : "0");
        if (!start(line, *manner == 'b' ? CREATE_BREAKAWAY_FROM_JOB : 0))
            note("refused", name);
    }
    note("start", name);
    printf("hello from %s\n", name);
    fflush(stdout);

    WaitForSingleObject(asked, INFINITE);
    note("stop", name);
    if (!strcmp(manner, "deaf")) Sleep(INFINITE);
    if (!strcmp(manner, "slow")) {
        Sleep(500);
        while (exists("linger")) Sleep(20);
        note("gone", name);
    }
    return 0;
}
