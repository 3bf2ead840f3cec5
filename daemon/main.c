/* profd as a process: its signals, its event loop, and what it tells systemd. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "daemon/config/keys.h"
#include "daemon/flags.h"
#include "daemon/stages.h"
#include "daemon/watchdog.h"
#include "lib/heap.h"
#include "lib/log.h"
#include "lib/worker.h"
#include "version.h"

#define EXIT_USAGE 2
#define MAX_DESCRIPTORS 65536

struct profd {
	struct flags flags;
	struct config config; /* The latest good one. */
	struct stages stages;
	struct worker *reloader; /* Reloading waits for a file and for the collect thread. */
	struct watchdog watchdog;
};

static void reload(void *data)
{
	struct profd *process = data;
	struct error error = { 0 };
	struct config fresh;
	char fixed[512];
	int r = flags_load_config(&process->flags, &fresh, &error);

	if (r < 0) {
		log_error("%s (the old configuration stays)", error_text(&error, r));
	} else {
		if (config_keep_fixed(&process->config, &fresh, fixed, sizeof(fixed)))
			log_warning("restart profd to change %s", fixed);
		process->config = fresh;
		stages_reconfigure(&process->stages, &fresh);
		log_info("reloaded the configuration");
	}
	sd_notify(false, "READY=1");
}

static int on_reload(sd_event_source *source, const struct signalfd_siginfo *signal, void *data)
{
	struct profd *process = data;

	sd_notify(false, "RELOADING=1");
	if (!process->reloader)
		worker_new("profd-reload", &process->reloader);
	if (!process->reloader || worker_post(process->reloader, reload, process) < 0)
		reload(process);
	return 0;
}

/* Before any thread starts, so that all inherit the signal mask. */
static int prepare_loop(struct profd *process, sd_event *event)
{
	int r = sd_event_add_signal(event, NULL, SIGTERM | SD_EVENT_SIGNAL_PROCMASK, NULL, NULL);
	sigset_t leases;

	/* The latency collector reads this one, which says that a probed file is to be written. */
	sigemptyset(&leases);
	sigaddset(&leases, SIGIO);
	sigprocmask(SIG_BLOCK, &leases, NULL);
	if (r >= 0)
		r = sd_event_add_signal(event, NULL, SIGINT | SD_EVENT_SIGNAL_PROCMASK, NULL, NULL);
	if (r >= 0)
		r = sd_event_add_signal(event, NULL, SIGHUP | SD_EVENT_SIGNAL_PROCMASK, on_reload,
					process);
	return r < 0 ? r : watchdog_start(&process->watchdog, event);
}

static void prepare_process(void)
{
	struct rlimit files;

	umask(077);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* Each CPU and each probe takes descriptors. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = MAX(files.rlim_cur, MIN(files.rlim_max, MAX_DESCRIPTORS));
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

static int serve(struct profd *process, struct error *error)
{
	__cleanup(sd_event_unrefp) sd_event *event = NULL;
	int r = sd_event_new(&event);

	prepare_process();
	heap_configure(process->config.memory);
	if (r >= 0)
		r = prepare_loop(process, event);
	if (r < 0)
		return r;
	r = stages_start(&process->stages, &process->config, event, error);
	if (r == 0) {
		process->watchdog.collect = process->stages.services.collect;
		if (!process->config.no_collect)
			log_info("version " PROFD_VERSION " is ready");
		sd_notify(false, "READY=1");
		heap_tidy(); /* Loading BPF leaves megabytes free. */
		heap_release_code();
		r = sd_event_loop(event);
		worker_free(process->reloader);
		sd_notify(false, "STOPPING=1");
	}
	stages_stop(&process->stages);
	return r;
}

int main(int argc, char **argv)
{
	__autofree struct profd *process = NULL;
	struct error error = { 0 };
	int r;

	symbols_helper_main(argc, argv);
	json_watch_allocations();
	process = calloc(1, sizeof(*process));
	r = process ? flags_parse(argc, argv, &process->flags, &error) : -ENOMEM;
	if (r > 0)
		return EXIT_SUCCESS;
	if (r < 0) {
		log_error("%s", error_text(&error, r));
		return EXIT_USAGE;
	}
	r = flags_load_config(&process->flags, &process->config, &error);
	if (r == 0 && process->flags.value[FLAG_CHECK_CONFIG])
		config_print(&process->config, stdout);
	else if (r == 0)
		r = serve(process, &error);
	if (r < 0)
		log_error("%s", error_text(&error, r));
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
