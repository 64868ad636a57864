/* The libc32 probes: a 32-bit process on the 32-bit C library.
 * It mirrors operations/library.rs, and speaks the protocol that measured.rs describes. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static int zero, null;
static FILE *zero_stream, *null_stream;
static pid_t own_id;
static char byte;
static struct timeval time_of_day;

/* abs is declared to have no effects, so a direct call would be moved out of the loop. */
static int (*volatile absolute)(int) = abs;

#define PROBE(name, succeeds)                       \
    static int repeat_##name(unsigned long rounds)  \
    {                                               \
        for (; rounds > 0; rounds--)                \
            if (!(succeeds))                        \
                return 0;                           \
        return 1;                                   \
    }

PROBE(empty, absolute(-1) == 1)
PROBE(getpid, getpid() == own_id)
PROBE(read, read(zero, &byte, 1) == 1)
PROBE(write, write(null, &byte, 1) == 1)
PROBE(lseek, lseek(zero, 0, SEEK_SET) == 0)
PROBE(gettimeofday, gettimeofday(&time_of_day, NULL) == 0)
PROBE(sched_yield, sched_yield() == 0)
PROBE(fread, fread(&byte, 1, 1, zero_stream) == 1)
PROBE(fwrite, fwrite(&byte, 1, 1, null_stream) == 1)

#define ENTRY(name) {#name "/libc32", repeat_##name}

static const struct probe {
    const char *name;
    int (*repeat)(unsigned long rounds);
} probes[] = {
    ENTRY(empty),        ENTRY(getpid),      ENTRY(read),  ENTRY(write),  ENTRY(lseek),
    ENTRY(gettimeofday), ENTRY(sched_yield), ENTRY(fread), ENTRY(fwrite),
};

static void check(int succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

static FILE *open_stream(const char *path, const char *mode, char *buffer, size_t size)
{
    FILE *stream = fopen(path, mode);
    check(stream && setvbuf(stream, buffer, _IOFBF, size) == 0, path);
    return stream;
}

static long long nanoseconds(void)
{
    struct timespec now;
    check(clock_gettime(CLOCK_MONOTONIC, &now) == 0, "clock_gettime");
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static long preemptions(void)
{
    struct rusage usage;
    check(getrusage(RUSAGE_SELF, &usage) == 0, "getrusage");
    return usage.ru_nivcsw;
}

static int serve(const struct probe *probe)
{
    static char read_buffer[4096], write_buffer[4096];
    char request[64];

    own_id = getpid();
    zero_stream = open_stream("/dev/zero", "r", read_buffer, sizeof read_buffer);
    null_stream = open_stream("/dev/null", "w", write_buffer, sizeof write_buffer);
    zero = fileno(zero_stream);
    null = fileno(null_stream);

    while (fgets(request, sizeof request, stdin)) {
        char *rest;
        unsigned long lead_in = strtoul(request, &rest, 10), rounds = strtoul(rest, NULL, 10);
        check(probe->repeat(lead_in), probe->name);
        long earlier = preemptions();
        long long started = nanoseconds();
        check(probe->repeat(rounds), probe->name);
        long long elapsed = nanoseconds() - started;
        check(printf("%lld %ld\n", elapsed, preemptions() - earlier) > 0 && fflush(stdout) == 0, "answering");
    }
    return 0;
}

int main(int argc, char **argv)
{
    for (size_t index = 0; argc > 1 && index < sizeof probes / sizeof *probes; index++)
        if (strcmp(argv[1], probes[index].name) == 0)
            return serve(&probes[index]);
    fputs("no such probe\n", stderr);
    return 2;
}
