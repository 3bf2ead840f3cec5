#include "daemon/collect/latency/read/memory.h"

#include <sys/uio.h>

#include "include/arch.h"
#include "include/bpf/frame_chain.h"

#define TIMEOUT_NS (250 * NS_PER_MS)

struct stack_job {
	int program;
	struct thread_stacks threads;
};

static int take_stack(void *data, const void *record)
{
	memcpy(data, record, sizeof(uint64_t));
	return 0;
}

static void read_stacks(void *data)
{
	struct stack_job *job = data;

	for (size_t i = 0; i < job->threads.count; i++)
		iterator_run(job->program, job->threads.tids[i], sizeof(uint64_t), take_stack,
			     &job->threads.stacks[i]);
}

void memory_read_stacks(struct timed_job **stuck, const struct loaded_set *programs,
			struct thread_stacks *threads)
{
	struct stack_job job = { programs->fd[0], *threads };

	if (timed_job_run(stuck, read_stacks, &job, sizeof(job), TIMEOUT_NS) < 0) {
		job.program = programs->fd[1]; /* Kernel stacks alone, which never block. */
		read_stacks(&job);
	}
	*threads = job.threads;
}

static int read_memory(uint32_t pid, uint64_t address, void *buffer, size_t size)
{
	struct iovec ours = { buffer, size }, theirs = { (void *)address, size };

	return process_vm_readv((pid_t)pid, &ours, 1, &theirs, 1, 0) < 0 ? -errno : 0;
}

static bool read_record(const void *pid, __u64 fp, struct frame_record *ret)
{
	return read_memory(*(const uint32_t *)pid, fp, ret, sizeof(*ret)) == 0;
}

/* 1 if the frame is gone, 0 if it may still be there, or a negative errno. */
static int check_frame(uint32_t pid, const struct user_frame *frame)
{
	uint64_t g[ARCH_GO_G_SAVED_SP / 8 + 1] = { 0 }, top, parked_sp, fp = frame->innermost_fp;
	uint32_t address = 0;
	int r = frame->goroutine ? read_memory(pid, frame->goroutine, g, sizeof(g)) : 0;

	top = g[GO_G_STACK_TOP / 8];
	parked_sp = g[ARCH_GO_G_SAVED_SP / 8];
	if (r < 0 || (frame->goroutine && !top)) /* A goroutine that has ended may have no stack. */
		return r < 0 ? r : 1;
	if (parked_sp > top + frame->sp && parked_sp <= top)
		return 1;
	r = read_memory(pid, top + frame->sp, &address, sizeof(address));
	if (r < 0 || !ARCH_HAS_LINK_REGISTER)
		return r < 0 ? r : address != frame->return_address;
	/* Go keeps a frame's record just below its stack pointer. */
	if (parked_sp && parked_sp < top + frame->sp)
		fp = parked_sp - sizeof(uint64_t);
	return frame->links_frame &&
	       frame_chain_omits(fp, top + frame->sp, frame->return_address, read_record, &pid);
}

static void check_frames(void *data)
{
	for (struct frame_check *check = data; check->pid; check++) {
		/* Twice, since a goroutine's stack may move between two reads. */
		int r = check_frame(check->pid, &check->frame);

		if (r != 0)
			r = check_frame(check->pid, &check->frame);
		check->is_gone = r == 1 || r == -ESRCH || r == -EFAULT;
	}
}

void memory_check_frames(struct timed_job **stuck, struct frame_check *checks, size_t count)
{
	timed_job_run(stuck, check_frames, checks, (count + 1) * sizeof(*checks), TIMEOUT_NS);
}
