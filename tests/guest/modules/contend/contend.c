// SPDX-License-Identifier: MIT
/*
 * Plants lock contention. Writing "KIND ROUNDS HOLD_US" to /proc/contend makes the writer wait that
 * many times, in wait_for_KIND(), for a lock that the thread "lock-holder" has. The writer must be
 * bound to CPU 0 or 1, and the holder takes the other.
 *
 * Reading the file gives two pairs of a total and a longest time, between which the truth lies. The
 * first is for how long the holder kept the lock once the kernel had reported the wait. The second
 * is for how long the writer's call took, which includes the tracing itself.
 */
#include <linux/delay.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/percpu-rwsem.h>
#include <linux/proc_fs.h>
#include <linux/rtmutex.h>
#include <linux/semaphore.h>
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <linux/tracepoint.h>

#define HEAP_LOCKS 64
/* Neither inlined nor merged with a function that has the same code. */
#define DISTINCT __attribute__((noipa))

struct heap_object {
	char before[40];
	struct mutex mutex;
};

struct times {
	u64 total_ns, longest_ns;
};

static DEFINE_SPINLOCK(planted_spinlock);
static DEFINE_RWLOCK(planted_rwlock);
static DEFINE_MUTEX(planted_mutex);
static DECLARE_RWSEM(planted_rwsem);
static DEFINE_RT_MUTEX(planted_rt_mutex);
DEFINE_STATIC_PERCPU_RWSEM(planted_percpu);
static struct semaphore planted_semaphore;
static struct heap_object *heap[HEAP_LOCKS];

static DEFINE_MUTEX(one_at_a_time);
static DECLARE_COMPLETION(finished);
static struct mm_struct *writers_mm;
static struct file *writers_input;
static unsigned int writers_cpu, rounds, hold_us, held, arrived, done;
static struct times kept, waited;
static struct tracepoint *contention_begin;
static void *wanted_lock;

/* A spinlock's first waiter is not traced, so pretend that there is one already. */
static void hold_spinlock(spinlock_t *lock)
{
	spin_lock(lock);
	atomic_or(_Q_PENDING_VAL, &lock->rlock.raw_lock.val);
}

static void release_spinlock(spinlock_t *lock)
{
	atomic_andnot(_Q_PENDING_VAL, &lock->rlock.raw_lock.val);
	spin_unlock(lock);
}

static void spin_for(unsigned int us)
{
	for (u64 end = ktime_get_ns() + us * 1000ULL; ktime_get_ns() < end;)
		cpu_relax();
}

static void sleep_for(unsigned int us)
{
	usleep_range(us, us + 1);
}

static void note_time(struct times *times, u64 start)
{
	u64 ns = ktime_get_ns() - start;

	times->total_ns += ns;
	times->longest_ns = max(times->longest_ns, ns);
}

/* Has the lowest priority, so any BPF program on the tracepoint has read its clock by now. */
static void note_arrival(void *unused, void *lock, unsigned int flags)
{
	if (lock == READ_ONCE(wanted_lock) && smp_processor_id() == writers_cpu) {
		WRITE_ONCE(wanted_lock, NULL);
		smp_store_release(&arrived, held);
	}
}

static noinline void wait_in_interrupt(void *unused)
{
	spin_lock(&planted_spinlock);
	spin_unlock(&planted_spinlock);
	barrier();
}

/* The waiter spins while the holder runs, is interrupted, and sleeps when the holder does. */
static void spin_interrupt_sleep(unsigned int us)
{
	spin_for(us / 4);
	hold_spinlock(&planted_spinlock);
	smp_call_function_single(writers_cpu, wait_in_interrupt, NULL, false);
	while (!(atomic_read(&planted_spinlock.rlock.raw_lock.val) & _Q_TAIL_MASK))
		cpu_relax();
	spin_for(us / 4);
	release_spinlock(&planted_spinlock);
	sleep_for(us / 2);
}

#define INODE_LOCK (&file_inode(writers_input)->i_rwsem)
#define DENTRY_LOCK (&writers_input->f_path.dentry->d_lock)
#define HEAP_LOCK (&heap[round % HEAP_LOCKS]->mutex)

/* Name, how the holder takes, keeps and gives up the lock, and how the waiter takes and gives it.
 */
#define KINDS(X)                                                                                   \
	X(spinlock, &planted_spinlock, hold_spinlock, spin_for, release_spinlock, spin_lock,       \
	  spin_unlock)                                                                             \
	X(rwlock_read, &planted_rwlock, write_lock, spin_for, write_unlock, read_lock,             \
	  read_unlock)                                                                             \
	X(rwlock_write, &planted_rwlock, read_lock, spin_for, read_unlock, write_lock,             \
	  write_unlock)                                                                            \
	X(mutex, &planted_mutex, mutex_lock, sleep_for, mutex_unlock, mutex_lock, mutex_unlock)    \
	X(rwsem_read, &planted_rwsem, down_write, sleep_for, up_write, down_read, up_read)         \
	X(rwsem_write, &planted_rwsem, down_write, sleep_for, up_write, down_write, up_write)      \
	X(readers, &planted_rwsem, down_read, sleep_for, up_read, down_write, up_write)            \
	X(semaphore, &planted_semaphore, down, sleep_for, up, down, up)                            \
	X(rt_mutex, &planted_rt_mutex, rt_mutex_lock, sleep_for, rt_mutex_unlock, rt_mutex_lock,   \
	  rt_mutex_unlock)                                                                         \
	X(percpu_read, &planted_percpu, percpu_down_write, sleep_for, percpu_up_write,             \
	  percpu_down_read, percpu_up_read)                                                        \
	X(percpu_write, &planted_percpu, percpu_down_write, sleep_for, percpu_up_write,            \
	  percpu_down_write, percpu_up_write)                                                      \
	X(interrupted, &planted_mutex, mutex_lock, spin_interrupt_sleep, mutex_unlock, mutex_lock, \
	  mutex_unlock)                                                                            \
	X(mm, &writers_mm->mmap_lock, down_write, sleep_for, up_write, down_read, up_read)         \
	X(inode, INODE_LOCK, down_write, sleep_for, up_write, down_read, up_read)                  \
	X(dentry, DENTRY_LOCK, hold_spinlock, spin_for, release_spinlock, spin_lock, spin_unlock)  \
	X(heap, HEAP_LOCK, mutex_lock, sleep_for, mutex_unlock, mutex_lock, mutex_unlock)

/* An rwsem's writer spins, unreported, for as long as the holder runs. So a holder may sleep. */
static void await(const unsigned int *counter, unsigned int round, bool may_sleep)
{
	while (smp_load_acquire(counter) <= round)
		(may_sleep ? sleep_for : spin_for)(100);
}

#define DEFINE_KIND(name, lock, hold, keep, release, take, give)                                   \
	static void hold_for_##name(unsigned int round)                                            \
	{                                                                                          \
		u64 start;                                                                         \
                                                                                                   \
		hold(lock);                                                                        \
		smp_store_release(&held, round + 1);                                               \
		await(&arrived, round, keep == sleep_for);                                         \
		start = ktime_get_ns();                                                            \
		keep(hold_us);                                                                     \
		note_time(&kept, start);                                                           \
		release(lock);                                                                     \
	}                                                                                          \
	static DISTINCT void wait_for_##name(unsigned int round)                                   \
	{                                                                                          \
		u64 start = ktime_get_ns();                                                        \
                                                                                                   \
		WRITE_ONCE(wanted_lock, lock);                                                     \
		take(lock);                                                                        \
		note_time(&waited, start);                                                         \
		give(lock);                                                                        \
	}
KINDS(DEFINE_KIND)

#define LIST_KIND(name, ...) { #name, hold_for_##name, wait_for_##name },
static const struct kind {
	const char *name;
	void (*hold)(unsigned int round), (*wait)(unsigned int round);
} kinds[] = { KINDS(LIST_KIND) };

static int holder(void *argument)
{
	const struct kind *kind = argument;

	for (unsigned int round = 0; round < rounds; round++) {
		kind->hold(round);
		await(&done, round, false);
		cond_resched();
	}
	kthread_complete_and_exit(&finished, 0);
}

static int contend(const struct kind *kind)
{
	struct task_struct *thread = kthread_create(holder, (void *)kind, "lock-holder");

	if (IS_ERR(thread))
		return PTR_ERR(thread);
	held = arrived = done = 0;
	kept = waited = (struct times){ 0 };
	writers_mm = current->mm;
	writers_cpu = raw_smp_processor_id();
	kthread_bind(thread, !writers_cpu);
	wake_up_process(thread);
	for (unsigned int round = 0; round < rounds; round++) {
		while (smp_load_acquire(&held) <= round) {
			cond_resched();
			cpu_relax();
		}
		kind->wait(round);
		smp_store_release(&done, round + 1);
	}
	wait_for_completion(&finished);
	return 0;
}

static ssize_t contend_write(struct file *file, const char __user *from, size_t size, loff_t *at)
{
	char text[64] = "", name[32];
	int r = -EINVAL;

	if (size >= sizeof(text) || copy_from_user(text, from, size))
		return -EINVAL;
	mutex_lock(&one_at_a_time);
	writers_input = fget(0);
	if (writers_input && sscanf(text, "%31s %u %u", name, &rounds, &hold_us) == 3)
		for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
			if (strcmp(name, kinds[i].name) == 0)
				r = contend(&kinds[i]);
	if (writers_input)
		fput(writers_input);
	mutex_unlock(&one_at_a_time);
	return r < 0 ? r : size;
}

static int contend_show(struct seq_file *file, void *unused)
{
	seq_printf(file, "%llu %llu %llu %llu\n", kept.total_ns, kept.longest_ns, waited.total_ns,
		   waited.longest_ns);
	return 0;
}

static int contend_open(struct inode *inode, struct file *file)
{
	return single_open(file, contend_show, NULL);
}

static const struct proc_ops operations = {
	.proc_open = contend_open,
	.proc_read = seq_read,
	.proc_write = contend_write,
	.proc_release = single_release,
};

static void find_tracepoint(struct tracepoint *tracepoint, void *unused)
{
	if (strcmp(tracepoint->name, "contention_begin") == 0)
		contention_begin = tracepoint;
}

static void contend_exit(void)
{
	tracepoint_probe_unregister(contention_begin, note_arrival, NULL);
	tracepoint_synchronize_unregister();
	remove_proc_entry("contend", NULL);
	for (size_t i = 0; i < HEAP_LOCKS; i++)
		kfree(heap[i]);
}

static int __init contend_init(void)
{
	for_each_kernel_tracepoint(find_tracepoint, NULL);
	if (!contention_begin ||
	    tracepoint_probe_register_prio(contention_begin, note_arrival, NULL, 0))
		return -ENODEV;
	sema_init(&planted_semaphore, 1);
	for (size_t i = 0; i < HEAP_LOCKS; i++) {
		heap[i] = kzalloc(sizeof(*heap[i]), GFP_KERNEL | __GFP_NOFAIL);
		mutex_init(&heap[i]->mutex);
	}
	return proc_create("contend", 0600, NULL, &operations) ? 0 : -ENOMEM;
}

module_init(contend_init);
module_exit(contend_exit);
MODULE_DESCRIPTION("Planted lock contention");
MODULE_LICENSE("Dual MIT/GPL");
