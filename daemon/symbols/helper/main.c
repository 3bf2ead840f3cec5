/* The main loop of an opener: it serves the daemon's requests until the daemon hangs up. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

#include "daemon/symbols/cache.h"
#include "daemon/symbols/helper/opener.h"
#include "daemon/symbols/proc.h"
#include "daemon/symbols/symbols.h"
#include "lib/file.h"
#include "lib/heap.h"
#include "lib/log.h"

#define IDLE_MS 100

static void parser_started(pid_t parser)
{
	opener_report(&(struct helper_reply){ REPLY_PARSING, .value = parser }, -1);
}

static int opener_trim(struct opener *opener)
{
	return cache_trim(opener->settings.state_dir, opener->settings.cache_bytes);
}

static int (*const operations[HELPER_OPERATION_COUNT])(struct opener *opener) = {
	[HELPER_LOAD] = opener_load,
	[HELPER_RECHECK] = opener_recheck,
	[HELPER_SWEEP] = opener_sweep,
	[HELPER_TRIM] = opener_trim,
	[HELPER_FIND_FUNCTION] = opener_find_function,
	[HELPER_READ_FUNCTION] = opener_read_function,
	[HELPER_KERNEL_ACCESS] = opener_kernel_access,
	[HELPER_FILE_ACCESS] = opener_file_access,
	[HELPER_SOURCE_LINES] = opener_source_lines,
	[HELPER_KERNEL_LINES] = opener_kernel_lines,
	[HELPER_PERF_MAP] = opener_perf_map,
	[HELPER_RELEASE_MAPS] = opener_release_maps,
	[HELPER_CONTAINER_NAME] = opener_container_name,
	[HELPER_FIND_COMMAND] = opener_find_command,
	[HELPER_INSPECT_RUNTIME] = opener_inspect_runtime,
	[HELPER_LIST_MAPPED_FILES] = opener_list_mapped_files,
	[HELPER_START_READER] = opener_start_reader,
};

/* When memory runs out, the kernel should kill a helper before anything else. */
static void volunteer_for_oom_killer(void)
{
	__autoclose int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	if (fd >= 0)
		fd_write_all(fd, "1000", 4);
}

/* An opener stays for seconds after its last request, and needs none of its code meanwhile. */
static int await_request(struct opener *opener)
{
	if (poll(&(struct pollfd){ HELPER_SOCKET_FD, .events = POLLIN }, 1, IDLE_MS) == 0)
		heap_release_code();
	return helper_receive(HELPER_SOCKET_FD, &opener->request, sizeof(opener->request),
			      opener->fds);
}

static int serve(struct opener *opener)
{
	int r = helper_receive(HELPER_SOCKET_FD, &opener->settings, sizeof(opener->settings), NULL);

	if (r < 0)
		return r;
	opener->sandbox = (struct sandbox){
		.timeout_ns = opener->settings.timeout_ns,
		.memory_bytes = opener->settings.parser_bytes,
		.started = parser_started,
	};
	r = sandbox_prepare(&opener->sandbox);
	if (r < 0)
		return r;
	heap_release_code(); /* Linking touched every library, and a helper needs few of them. */
	while (await_request(opener) == 0) {
		if (opener->request.operation >= HELPER_OPERATION_COUNT)
			return -EPROTO;
		process_credentials(&opener->request.mapping, &opener->process);
		opener->reply = (struct helper_reply){ .kind = REPLY_DONE };
		opener->reply_fd = -1;
		opener->reply.result = operations[opener->request.operation](opener);
		for (size_t i = 0; i < HELPER_MAX_FDS; i++)
			closep(&opener->fds[i]);
		opener->reply.reused_parser = opener->reused.pid;
		opener_report(&opener->reply, opener->reply_fd);
		closep(&opener->reply_fd);
		reused_parser_stop_if_idle(&opener->reused, HELPER_SOCKET_FD);
	}
	return 0;
}

void symbols_helper_main(int argc, char **argv)
{
	struct opener opener = { 0 };
	int r;

	if (argc != 2 || !streq(argv[1], HELPER_FLAG))
		return;
	prctl(PR_SET_NAME, "profd-opener");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* systemd stops all of a unit at once, but the last interval still needs its names. */
	signal(SIGTERM, SIG_IGN);
	volunteer_for_oom_killer();
	r = serve(&opener);
	if (r < 0 && r != -EPIPE)
		log_error("the helper for symbols cannot work: %s", strerror(-r));
	_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
