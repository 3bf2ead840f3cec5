#include "daemon/symbols/runtimes/readers.h"

#include <poll.h>
#include <sys/socket.h>

#include "daemon/symbols/proc.h"

/* A target can make its reader wait, so one that does is left alone for a while. */
#define PATIENCE_NS (2 * NS_PER_SEC)
#define UNRESPONSIVE_PAUSE_NS (30 * NS_PER_SEC)
/* A target can also make every answer dear. This holds it to a hundredth of a CPU. */
#define READER_CPU_MAX_NS (3 * NS_PER_SEC)
#define COSTLY_PAUSE_NS (100 * READER_CPU_MAX_NS)
/* All readers together may use a tenth of a CPU, averaged over a minute. */
#define CPU_SHARE 10
#define CPU_AVERAGED_NS NS_PER_MIN
/* Of a process and its forks, so that a server's workers do not take all the room. */
#define READERS_OF_FORKS_MAX 4
#define IDLE_NS (10 * NS_PER_SEC)

static void count_cpu(struct readers *readers, struct reader *reader)
{
	clockid_t clock;
	int64_t cpu_ns = clock_getcpuclockid(reader->pid, &clock) == 0 ? clock_ns(clock) : 0;

	if (cpu_ns > reader->cpu_ns) {
		readers->cpu_ns += (uint64_t)(cpu_ns - reader->cpu_ns);
		readers->repaid_ns = MAX(readers->repaid_ns, clock_ns(CLOCK_MONOTONIC)) +
				     CPU_SHARE * (cpu_ns - reader->cpu_ns);
		reader->cpu_ns = cpu_ns;
	}
}

/* It exits when it finds the socket closed, or else when its timer ends. */
void readers_end(struct readers *readers, struct reader *reader)
{
	if (!reader->pid)
		return;
	count_cpu(readers, reader);
	close(reader->socket);
	reader->pid = 0;
}

void readers_free(struct readers *readers)
{
	for (size_t i = 0; i < READERS_MAX; i++)
		readers_end(readers, &readers->list[i]);
}

static void pause_target(struct readers *readers, const struct reader *reader, int64_t pause_ns)
{
	size_t soonest = 0;

	for (size_t i = 1; i < READERS_MAX; i++)
		if (readers->paused[i].until_ns < readers->paused[soonest].until_ns)
			soonest = i;
	readers->paused[soonest].target = reader->target;
	readers->paused[soonest].until_ns = reader->used_ns + pause_ns;
}

static ssize_t receive(struct readers *readers, const struct reader *reader, void *message,
		       size_t size)
{
	struct pollfd fds[] = { { reader->socket, .events = POLLIN },
				{ reader->cancel_fd, .events = POLLIN } };
	int64_t left_ns = reader->used_ns + PATIENCE_NS - clock_ns(CLOCK_MONOTONIC);

	if (left_ns > 0 &&
	    TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), (int)(left_ns / NS_PER_MS))) > 0)
		return fds[1].revents ? -1 : recv(reader->socket, message, size, MSG_DONTWAIT);
	pause_target(readers, reader, UNRESPONSIVE_PAUSE_NS);
	return -1;
}

static bool send_to(struct reader *reader, const void *message, size_t size)
{
	reader->used_ns = clock_ns(CLOCK_MONOTONIC);
	return send(reader->socket, message, size, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)size;
}

static void note_pid(void *data, const struct helper_reply *reply, int fd)
{
	*(pid_t *)data = (pid_t)reply->value;
}

static bool start_reader(struct readers *readers, struct reader *reader, struct helper *opener,
			 const struct reader_start *start)
{
	struct helper_call call = HELPER_CALL(HELPER_START_READER);
	pid_t pid = 0;
	int pair[2], r;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return false;
	call.request.mapping.pid = reader->target;
	call.fds[0] = pair[1];
	call.patience_ns = PATIENCE_NS;
	call.on_reply = note_pid;
	call.data = &pid;
	r = helper_call(opener, &call);
	close(pair[1]);
	if (r < 0 || !pid) {
		close(pair[0]);
		return false;
	}
	reader->socket = pair[0];
	reader->cancel_fd = helpers_cancel_fd(opener->helpers);
	reader->stack_start = call.reply.value;
	reader->pid = pid;
	if (send_to(reader, start, sizeof(*start)) &&
	    receive(readers, reader, &reader->for_jit, sizeof(reader->for_jit)) ==
		    sizeof(reader->for_jit)) {
		count_cpu(readers, reader);
		return true;
	}
	readers_end(readers, reader);
	return false;
}

/* Between questions it has nothing to say, so a socket that can be read has been closed. */
static bool is_usable(const struct reader *reader, int64_t now_ns)
{
	return now_ns - reader->started_ns < READER_LIFETIME_NS - 2 * PATIENCE_NS &&
	       poll(&(struct pollfd){ reader->socket, .events = POLLIN }, 1, 0) == 0;
}

static bool has_cpu_left(const struct readers *readers, int64_t now_ns)
{
	return readers->repaid_ns - now_ns <= CPU_AVERAGED_NS;
}

/* A process and its forks have their stacks at the same address. */
static void limit_readers_of_forks(struct readers *readers, struct reader *newest)
{
	struct reader *oldest = newest;
	size_t count = 0;

	for (struct reader *reader = readers->list; reader < readers->list + READERS_MAX;
	     reader++) {
		if (!reader->pid || reader->file != newest->file ||
		    reader->stack_start != newest->stack_start)
			continue;
		count++;
		if (reader->used_ns < oldest->used_ns)
			oldest = reader;
	}
	if (count > READERS_OF_FORKS_MAX && oldest != newest)
		readers_end(readers, oldest);
}

struct reader *readers_find_fork(struct readers *readers, uint32_t target, uint64_t code)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct reader *found = NULL;

	for (struct reader *reader = readers->list; reader < readers->list + READERS_MAX;
	     reader++) {
		if (!reader->pid || reader->code != code)
			continue;
		if (reader->target == target)
			return NULL;
		if (!found || reader->started_ns > found->started_ns)
			found = reader;
	}
	return found && has_cpu_left(readers, now_ns) && is_usable(found, now_ns) ? found : NULL;
}

struct reader *readers_get(struct readers *readers, struct helper *opener, uint32_t target,
			   const struct reader_start *start)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct reader *oldest = readers->list;

	if (!has_cpu_left(readers, now_ns))
		return NULL;
	for (size_t i = 0; i < READERS_MAX; i++) {
		struct reader *reader = &readers->list[i];
		bool wanted = reader->pid && reader->target == target &&
			      reader->file == start->build.layout.file;

		if (readers->paused[i].target == target && now_ns < readers->paused[i].until_ns)
			return NULL;
		if (wanted && is_usable(reader, now_ns))
			return reader;
		if (wanted || now_ns - reader->used_ns > IDLE_NS)
			readers_end(readers, reader);
		if (oldest->pid && (!reader->pid || reader->used_ns < oldest->used_ns))
			oldest = reader;
	}
	readers_end(readers, oldest);
	oldest->target = target;
	oldest->file = start->build.layout.file;
	oldest->started_ns = now_ns;
	oldest->cpu_ns = 0;
	oldest->code = 0;
	if (!start_reader(readers, oldest, opener, start))
		return NULL;
	limit_readers_of_forks(readers, oldest);
	return oldest;
}

bool readers_ask(struct readers *readers, struct reader *reader,
		 const struct reader_question *questions, size_t count,
		 void (*each)(void *data, size_t index, const struct reader_answer *answer),
		 void *data)
{
	const ssize_t header = offsetof(struct reader_answer, frames);
	bool fine = send_to(reader, questions, count * sizeof(*questions));
	struct reader_answer answer;

	for (size_t i = 0; fine && i < count; i++) {
		ssize_t size = receive(readers, reader, &answer, sizeof(answer));

		fine = size >= header && size - header == answer.size;
		if (fine)
			each(data, i, &answer);
	}
	count_cpu(readers, reader);
	if (reader->cpu_ns > READER_CPU_MAX_NS) {
		pause_target(readers, reader, COSTLY_PAUSE_NS);
		fine = false;
	}
	if (!fine)
		readers_end(readers, reader);
	return fine;
}

uint64_t readers_rss_bytes(const struct readers *readers)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < READERS_MAX; i++) {
		pid_t pid = readers->list[i].pid;
		struct process_stat stat;

		if (pid && process_stat_read(pid, &stat) == 0)
			bytes += stat.rss_bytes;
	}
	return bytes;
}
