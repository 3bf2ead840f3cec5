/* Acting as another user, in a process with several threads. */
#include "lib/credentials.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct visit {
	pthread_barrier_t barrier;
	int result;
	uid_t during, after;
};

static void *become_anybody(void *data)
{
	struct saved_credentials saved = { 0 };
	struct visit *visit = data;

	visit->result = credentials_assume(&credentials_anybody, &saved);
	visit->during = geteuid();
	pthread_barrier_wait(&visit->barrier);
	pthread_barrier_wait(&visit->barrier);
	credentials_restore(&saved);
	visit->after = geteuid();
	return NULL;
}

static void only_the_calling_thread_changes_its_user(void **state)
{
	struct visit visit = { 0 };
	gid_t group = getegid();
	pthread_t thread;
	bool unchanged;

	if (geteuid() != 0) {
		print_message("only root may change its user\n");
		skip();
	}
	pthread_barrier_init(&visit.barrier, NULL, 2);
	assert_int_equal(pthread_create(&thread, NULL, become_anybody, &visit), 0);
	pthread_barrier_wait(&visit.barrier);
	unchanged = geteuid() == 0 && getegid() == group;
	pthread_barrier_wait(&visit.barrier);
	pthread_join(thread, NULL);
	assert_true(unchanged);
	assert_int_equal(visit.result, 0);
	assert_int_equal(visit.during, credentials_anybody.uid);
	assert_int_equal(visit.after, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_calling_thread_changes_its_user),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
