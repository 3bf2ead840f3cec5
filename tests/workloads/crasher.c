/* crasher segv|abort|handled|threads [SECONDS]: works for a while, and then crashes in a known
 * place. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static pthread_barrier_t together;
static int *volatile nowhere;

__attribute__((noinline)) static void follow_null(void)
{
	*nowhere = 1;
}

__attribute__((noinline)) static void give_up(void)
{
	abort();
}

static void *crash_with_others(void *unused)
{
	pthread_barrier_wait(&together);
	follow_null();
	return NULL;
}

static void leave(int signal)
{
	_exit(0);
}

int main(int argc, char **argv)
{
	const char *how = argc > 1 ? argv[1] : "segv";
	pthread_t thread;

	while (argc > 2 && clock() < strtod(argv[2], NULL) * CLOCKS_PER_SEC)
		continue;
	if (strcmp(how, "abort") == 0)
		give_up();
	if (strcmp(how, "handled") == 0)
		signal(SIGSEGV, leave);
	if (strcmp(how, "threads") == 0) {
		pthread_barrier_init(&together, NULL, 4);
		for (int i = 0; i < 3; i++)
			pthread_create(&thread, NULL, crash_with_others, NULL);
		pthread_barrier_wait(&together);
	}
	follow_null();
	return 0;
}
