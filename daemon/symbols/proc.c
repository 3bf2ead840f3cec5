#include "daemon/symbols/proc.h"

#include <sys/stat.h>

#include "lib/directory.h"
#include "lib/file.h"

/* As proc(5) numbers them. */
enum {
	FIELD_STATE = 3,
	FIELD_UTIME = 14,
	FIELD_CSTIME = 17,
	FIELD_STARTTIME = 22,
	FIELD_VSIZE = 23,
	FIELD_RSS = 24,
	FIELD_STARTSTACK = 28
};

int process_stat_read(pid_t pid, struct process_stat *ret)
{
	uint64_t tick_ns = NS_PER_SEC / sysconf(_SC_CLK_TCK);
	__autofree char *text = NULL;
	const char *field;
	char path[32];
	int r;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	r = file_read(path, 4 * KIB, &text, NULL);
	if (r < 0)
		return r;
	*ret = (struct process_stat){ 0 };
	field = strrchr(text, ')');
	for (int number = FIELD_STATE; field && (field = strchr(field, ' ')); number++) {
		uint64_t value = strtoull(++field, NULL, 10);

		if (number == FIELD_STATE)
			ret->zombie = *field == 'Z';
		else if (number >= FIELD_UTIME && number <= FIELD_CSTIME)
			ret->cpu_ns += value * tick_ns;
		else if (number == FIELD_STARTTIME)
			ret->start_ns = value * tick_ns;
		else if (number == FIELD_VSIZE)
			ret->has_memory = value;
		else if (number == FIELD_RSS)
			ret->rss_bytes = value * sysconf(_SC_PAGESIZE);
		else if (number == FIELD_STARTSTACK)
			ret->stack_start = value;
	}
	return 0;
}

static bool read_if_alive(const struct code_mapping *process, struct process_stat *ret)
{
	return process_stat_read((pid_t)process->pid, ret) == 0 && !ret->zombie &&
	       process->process_start_ns - ret->start_ns <
		       (uint64_t)(NS_PER_SEC / sysconf(_SC_CLK_TCK));
}

bool process_is_alive(const struct code_mapping *process)
{
	struct process_stat stat;

	return read_if_alive(process, &stat);
}

/* A kernel thread can have another root than the programs in its mount namespace. */
static bool runs_a_program(pid_t pid)
{
	struct process_stat stat;

	return process_stat_read(pid, &stat) == 0 && stat.has_memory;
}

pid_t process_or_neighbour(const struct code_mapping *process)
{
	__cleanup(closedirp) DIR *processes = NULL;
	struct process_stat own;

	if (!process->pid || (read_if_alive(process, &own) && own.has_memory))
		return (pid_t)process->pid;
	processes = opendir("/proc");
	for (const struct dirent *entry; processes && (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		struct stat space;
		char path[32];

		snprintf(path, sizeof(path), "%d/ns/mnt", pid);
		if (pid && fstatat(dirfd(processes), path, &space, 0) == 0 &&
		    space.st_ino == process->mount_namespace && runs_a_program(pid))
			return pid;
	}
	return 0;
}

void process_credentials(const struct code_mapping *process, struct credentials *ret)
{
	__autofree char *status = NULL;
	char path[32], *list;

	*ret = (struct credentials){ .uid = process->uid, .gid = process->gid };
	snprintf(path, sizeof(path), "/proc/%" PRIu32 "/status", process->pid);
	if (!process->uid || file_read(path, MIB, &status, NULL) < 0 || !process_is_alive(process))
		return;
	list = strstr(status, "\nGroups:\t");
	if (!list)
		return;
	for (list = strchr(list, '\t');
	     list[1] >= '0' && list[1] <= '9' && ret->group_count < CREDENTIALS_MAX_GROUPS;)
		ret->groups[ret->group_count++] = strtoul(list + 1, &list, 10);
}
