/* profctl run: starts a command, has the daemon label it, and shows its profile afterwards. */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cli/cmdline/cli.h"
#include "cli/render/keys.h"
#include "lib/file.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128

static const int passed_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };

struct child {
	pid_t pid;
	int fd; /* A byte lets it start; it answers with an errno if it cannot. */
	sigset_t watched, old_mask;
};

static _Noreturn void be_child(int fd, const sigset_t *mask, char **words)
{
	char go;
	int cause;

	if (read(fd, &go, 1) != 1)
		_exit(EXIT_FAILURE);
	signal(SIGPIPE, SIG_DFL);
	sigprocmask(SIG_SETMASK, mask, NULL);
	execvp(words[0], words);
	cause = errno;
	fd_write_all(fd, &cause, sizeof(cause));
	_exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* The child waits, so that not one of its instructions runs without the label. */
static int hold_child(struct child *child, char **words)
{
	int pair[2];

	sigemptyset(&child->watched);
	sigaddset(&child->watched, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(passed_signals); i++)
		sigaddset(&child->watched, passed_signals[i]);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	signal(SIGCHLD, SIG_DFL); /* If it were ignored, there would be no status to wait for. */
	sigprocmask(SIG_BLOCK, &child->watched, &child->old_mask);
	child->pid = fork();
	if (child->pid == 0) {
		close(pair[0]);
		be_child(pair[1], &child->old_mask, words);
	}
	/* Until the command starts, a signal ends profctl, and the child with it. */
	sigprocmask(SIG_SETMASK, &child->old_mask, NULL);
	close(pair[1]);
	child->fd = pair[0];
	return child->pid < 0 ? -errno : 0;
}

/* Returns its wait status, and in *ret_cause why it could not start, or 0. */
static int release_and_wait(struct child *child, int *ret_cause)
{
	int status = 0;

	sigprocmask(SIG_BLOCK, &child->watched, NULL);
	send(child->fd, "", 1, MSG_NOSIGNAL);
	if (read(child->fd, ret_cause, sizeof(*ret_cause)) != sizeof(*ret_cause))
		*ret_cause = 0;
	while (waitpid(child->pid, &status, WNOHANG) == 0) {
		siginfo_t info;

		/* What the terminal sends reaches the whole process group by itself. */
		if (sigwaitinfo(&child->watched, &info) > 0 && info.si_signo != SIGCHLD &&
		    info.si_code != SI_KERNEL)
			kill(child->pid, info.si_signo);
	}
	/* The signal that ended the command must not cut its report short. */
	while (sigtimedwait(&child->watched, NULL, &(struct timespec){ 0 }) > 0)
		continue;
	sigprocmask(SIG_SETMASK, &child->old_mask, NULL);
	return status;
}

static int start_run(struct cli *cli, pid_t pid, uint64_t frequency, json_t **ret,
		     struct error *error)
{
	const char *event = cli_value(cli, "event");
	json_auto_t *parameters = json_pack("{si so? so?}", "pid", (int)pid, "frequency",
					    frequency ? json_integer((json_int_t)frequency) : NULL,
					    "event", event ? json_clean_string(event) : NULL);

	return client_call(cli->client, "io.profd.daemon.Run", parameters, ret, error);
}

/* On standard error, as time(1) reports, since standard output is the command's. */
static int report(struct cli *cli, const json_t *run, struct error *error)
{
	json_auto_t *query =
		json_pack("{so sO}", "run", json_sprintf("%u", (uint32_t)json_u64(run, "run")),
			  "since_ns", json_object_get(run, "since_ns"));
	__cleanup(page_free) struct page page = page_for(stderr);
	json_auto_t *keys = cli_list(cli, "sort", "dso,symbol");
	char limit[16], sort[256] = "";
	const char *words[] = { "top",
				"--limit",
				limit,
				"--sort",
				sort,
				"--signal",
				cli_value(cli, "event") ? "event" : "cpu",
				NULL };
	int r;

	snprintf(limit, sizeof(limit), "%u", cli->limit);
	json_join(sort, sizeof(sort), keys);
	r = query && keys ? cli_view(cli, query, words, &page, error) : -ENOMEM;
	if (r < 0)
		return r;
	if (!cli->json)
		return page_print(&page, stderr);
	if (json_put(page.json, "run", json_incref(json_object_get(run, "run"))) < 0)
		return -ENOMEM;
	return cli_print(cli, &page, error);
}

/* Ends as the command did, so that a shell's loop stops on Ctrl-C. */
static int pass_on(int status)
{
	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	if (WTERMSIG(status) == SIGINT) {
		fflush(NULL);
		signal(SIGINT, SIG_DFL);
		raise(SIGINT);
	}
	return EXIT_SIGNALLED + WTERMSIG(status);
}

static int run_run(struct cli *cli, struct error *error)
{
	struct child child = { .fd = -1 };
	json_auto_t *run = NULL;
	uint64_t frequency = 0;
	int r = cli_number(cli, "frequency", 1, INT32_MAX, &frequency, error), status = 0,
	    cause = 0;

	if (r == 0)
		r = hold_child(&child, cli->operands);
	if (r == 0)
		r = start_run(cli, child.pid, frequency, &run, error);
	if (r == 0)
		status = release_and_wait(&child, &cause);
	closep(&child.fd);
	if (r < 0)
		return r;
	if (cause) {
		fprintf(stderr, "profctl: cannot run '%s': %s\n", cli->operands[0],
			strerror(cause));
		return pass_on(status);
	}
	r = cli_flag(cli, "quiet") ? 0 : report(cli, run, error);
	if (r < 0)
		fprintf(stderr, "profctl: %s\n", error_text(error, r));
	fprintf(stderr, "%sRun %u, sampled at %s%u Hz. For more: profctl top %s--run %u\n",
		cli_flag(cli, "quiet") || cli->json ? "" : "\n", (uint32_t)json_u64(run, "run"),
		cli_value(cli, "event") ? "up to " : "", (uint32_t)json_u64(run, "frequency"),
		cli_value(cli, "event") ? "--signal event " : "", (uint32_t)json_u64(run, "run"));
	return pass_on(status);
}

const struct command run_command = {
	.name = "run",
	.summary = "Profile one command and all that it starts",
	.usage = "[--] COMMAND [ARGUMENT...]",
	.help = "Runs the command at a higher sampling rate, with your terminal and signals, and exits as it does. The flat profile and the run's id then go to standard error; every query takes the id as --run. With --json the profile, with the id as \"run\", goes to standard output.\n\n"
		"Any member of the group profd may do this. Root caps the rate with [cpu] run_frequency, and the runs of members are slowed once they have used up a CPU budget of their own. The run ends with the command, even if that leaves processes behind.",
	.examples =
		"profctl run -- make -j8\nprofctl run -F 4999 --sort dso -- ./benchmark\nprofctl run -e cache-misses -- ./benchmark",
	.options =
		(const struct option_spec[]){
			{ "frequency", 'F', "HZ", .help = "samples a second on each CPU (999)" },
			{ "event", 'e', "EVENT",
			  .help = "sample by this perf event, or as root by a tracepoint" },
			{ "sort", 's', "KEY,...",
			  .help = "group the profile by these keys, as top does",
			  .choices = SORT_KEYS, .list = true },
			{ "quiet", 'q', .help = "print only the run's id" },
			{ 0 },
		},
	.groups = OPTIONS_JSON | OPTIONS_LIMIT,
	.min_operands = 1,
	.max_operands = -1,
	.stop_at_operand = true,
	.default_limit = 15,
	.run = run_run,
};
