// Programs with planted faults, for `estimate --callers`. Usage: planted CASE ROUNDS, where 0 rounds is for ever.
// With FIX=1 in the environment, `log_line`, `send_event`, `next_byte`, `log_parts` and `send_parts` move 32 records at once.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define OWN __attribute__((noipa))
#define RECORD "twenty-four bytes a line"
enum { RECORD_BYTES = 24, AT_ONCE = 32, FILE_BYTES = 4 << 20 };

static int fixed, descriptor;
static FILE *stream;
static volatile unsigned long sink;

static void check(int is_good) {
    if (!is_good) {
        perror("planted");
        exit(1);
    }
}

OWN static void think(int steps) {
    unsigned long state = sink;
    while (steps--) state = state * 6364136223846793005UL + (state >> 29) + 1;
    sink = state;
}

OWN static void often(long n) { check(fprintf(stream, "often %17ld\n", n) > 0 && fflush(stream) == 0); }
OWN static void sometimes(void) { check(fwrite(RECORD, RECORD_BYTES, 1, stream) == 1 && fflush(stream) == 0); }
// This one ends by jumping to fflush, and so has no frame while that writes.
OWN static void seldom(void) {
    fputs(RECORD, stream);
    fflush(stream);
}

// Of every `10 * run` writes, `often` makes six runs, `sometimes` three and `seldom` one.
OWN static void three_callers(long round, int run) {
    for (int n = 0; n < 6 * run; n++) often(round);
    for (int n = 0; n < 3 * run; n++) sometimes();
    for (int n = 0; n < run; n++) seldom();
}

OWN static void log_line(long n) {
    check(fprintf(stream, "request %15ld\n", n) == RECORD_BYTES);
    if (!fixed || n % AT_ONCE == 0) check(fflush(stream) == 0);
}

OWN static void send_event(void) {
    static char held[AT_ONCE * RECORD_BYTES];
    static int length;
    memcpy(held + length, RECORD, RECORD_BYTES);
    length += RECORD_BYTES;
    if (fixed && length < (int)sizeof held) return;
    check(write(descriptor, held, length) == length);
    length = 0;
}

OWN static void next_byte(void) {
    static char held[AT_ONCE];
    static long next, length;
    while (next == length) {
        next = 0, length = read(descriptor, held, fixed ? AT_ONCE : 1);
        if (length == 0) check(lseek(descriptor, 0, SEEK_SET) == 0);
        check(length >= 0);
    }
    sink += held[next++];
}

// Fills `parts` with a record's head and body, or under the fix with 32 whole records. Returns whether they are due.
static int gather(struct iovec parts[2]) {
    static char held[AT_ONCE * RECORD_BYTES];
    static int length;
    memcpy(held + length, RECORD, RECORD_BYTES);
    length += RECORD_BYTES;
    if (fixed && length < (int)sizeof held) return 0;
    parts[0] = (struct iovec){held, 8};
    parts[1] = (struct iovec){held + 8, length - 8};
    length = 0;
    return 1;
}

OWN static void log_parts(void) {
    struct iovec parts[2];
    if (gather(parts)) check(writev(descriptor, parts, 2) > 0);
}

OWN static void send_parts(void) {
    struct iovec parts[2];
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    if (gather(parts)) check(sendmsg(descriptor, &message, 0) > 0);
}

OWN static void fetch_at(long block) {
    static char bytes[512] __attribute__((aligned(4096)));
    check(pread(descriptor, bytes, sizeof bytes, block * sizeof bytes % FILE_BYTES) == sizeof bytes);
}

OWN static void commit(void) { check(write(descriptor, RECORD, RECORD_BYTES) == RECORD_BYTES && fdatasync(descriptor) == 0); }

OWN static void ask(void) {
    char reply[RECORD_BYTES];
    check(write(descriptor, RECORD, RECORD_BYTES) == RECORD_BYTES && read(descriptor, reply, sizeof reply) > 0);
}

// The request goes through a copy of the descriptor that the reply comes from.
OWN static void ask_by_copy(void) {
    static int copy;
    char reply[RECORD_BYTES];
    if (!copy) copy = dup(descriptor);
    check(write(copy, RECORD, RECORD_BYTES) == RECORD_BYTES && read(descriptor, reply, sizeof reply) > 0);
}

OWN static void replace_status(void) {
    check(ftruncate(descriptor, 0) == 0 && write(descriptor, RECORD, RECORD_BYTES) == RECORD_BYTES);
}

OWN static void dump(void) {
    static char block[64 << 10];
    check(write(descriptor, block, sizeof block) == sizeof block);
}

OWN static void touch_pages(void) {
    char *pages = mmap(NULL, 64 << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    check(pages != MAP_FAILED);
    for (int page = 0; page < 64; page++) pages[page << 12] = 1;
    check(munmap(pages, 64 << 12) == 0);
}

// A loopback connection to a child that answers each request.
static int connect_to_echo(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), client;
    check(bind(listener, (void *)&address, size) == 0 && listen(listener, 1) == 0);
    check(getsockname(listener, (void *)&address, &size) == 0);
    if (fork() == 0) {
        char request[RECORD_BYTES];
        int peer = accept(listener, NULL, NULL);
        for (long length; (length = read(peer, request, sizeof request)) > 0;) check(write(peer, request, length) > 0);
        _exit(0);
    }
    check(connect(client = socket(AF_INET, SOCK_STREAM, 0), (void *)&address, size) == 0);
    return client;
}

// A Unix socket to a child that takes all that comes, and sends it back if it `answers`.
static int connect_to_child(int type, int answers) {
    int ends[2];
    check(socketpair(AF_UNIX, type, 0, ends) == 0);
    if (fork() == 0) {
        static char bytes[64 << 10];
        close(ends[0]);
        for (long length; (length = read(ends[1], bytes, sizeof bytes)) > 0;)
            if (answers) check(write(ends[1], bytes, length) > 0);
        _exit(0);
    }
    close(ends[1]);
    return ends[0];
}

// The file has no name left once it is open, so that copies of the program do not share it.
static int open_file(int flags, int is_full) {
    char name[] = "planted-XXXXXX";
    static char block[4096] = {1};
    int filler = mkstemp(name), opened = open(name, O_RDWR | flags);
    check(filler >= 0 && opened >= 0 && unlink(name) == 0);
    for (int at = 0; is_full && at < FILE_BYTES; at += sizeof block) check(write(filler, block, sizeof block) > 0);
    close(filler);
    return opened;
}

int main(int count, char **words) {
    check(count == 3);
#define IS(name) (strcmp(words[1], name) == 0)
    long rounds = atol(words[2]);
    fixed = getenv("FIX") && atoi(getenv("FIX"));
    int is_read = IS("bytes") || IS("scattered") || IS("direct") || IS("sequential");
    if (IS("asking")) descriptor = connect_to_echo();
    else if (IS("streamed")) descriptor = connect_to_child(SOCK_STREAM, 0);
    else if (IS("copied")) descriptor = connect_to_child(SOCK_STREAM, 1);
    else if (IS("truncated")) descriptor = open_file(O_APPEND, 0);
    else if (IS("datagrams")) descriptor = connect_to_child(SOCK_SEQPACKET, 0);
    else if (IS("three") || IS("runs") || IS("forking") || IS("events")) descriptor = open("/dev/null", O_WRONLY);
    else descriptor = open_file(IS("direct") ? O_DIRECT : 0, is_read);
    check((stream = fdopen(descriptor, "w")) != NULL);
#define EACH(name) if (IS(name)) for (long round = 1; rounds == 0 || round <= rounds; round++)
    EACH("three") three_callers(round, 1);
    EACH("runs") three_callers(round, 101);
    EACH("forking") {
        if (fork() == 0) three_callers(round, 20), _exit(0);
        wait(NULL);
    }
    EACH("log") think(400), log_line(round);
    EACH("rare-log") think(4000), log_line(round);
    EACH("events") think(150), send_event();
    EACH("bytes") think(60), next_byte();
    EACH("gathered") think(400), log_parts();
    EACH("streamed") think(1000), send_parts();
    EACH("datagrams") send_parts();
    EACH("scattered") fetch_at(random());
    EACH("direct") fetch_at(random());
    EACH("sequential") fetch_at(round);
    EACH("synced") commit();
    EACH("asking") ask();
    EACH("copied") ask_by_copy();
    EACH("truncated") replace_status();
    EACH("large") {
        dump();
        if (round % 64 == 0) lseek(descriptor, 0, SEEK_SET);
    }
    EACH("faults") touch_pages();
    if (IS("copied")) shutdown(descriptor, SHUT_WR);
    close(descriptor);
    while (wait(NULL) > 0) {}
    return 0;
}
