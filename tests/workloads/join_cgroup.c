/*
 * join_cgroup PROCS_FD PROGRAM [ARGUMENT...]: joins a cgroup, and becomes a program.
 *
 * A fork of pytest cannot do this itself. Sampled before its exec, it would be a Python process in
 * the test's cgroup, for which profd loads its BPF again at a moment that nobody chose.
 */
#include <err.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: join_cgroup PROCS_FD PROGRAM [ARGUMENT...]");
	prctl(PR_SET_NAME, "join_cgroup");
	if (close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0 ||
	    write((int)strtol(argv[1], NULL, 10), "0", 1) != 1)
		err(126, "cannot join the cgroup");
	execvp(argv[2], argv + 2);
	err(127, "%s", argv[2]);
}
