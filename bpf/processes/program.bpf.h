/* What a process runs: its executable, its script, and where to look for that. */
#pragma once

#include "bpf/processes/totals.bpf.h"
#include "bpf/stacks/files.bpf.h"
#include "bpf/stacks/process.bpf.h"

#define DIRECTORY_MAX_STEPS 24
#define PATH_SIZE 4096

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inode___program {
	struct timespec64___files i_mtime;   /* Until Linux 6.6, */
	struct timespec64___files __i_mtime; /* until 6.10, */
	__s64 i_mtime_sec;		     /* and since. */
};

struct linux_binprm___program {
	const char *filename, *interp;
	int argc;
};

struct fs_struct___program {
	struct path___files root, pwd;
};

struct task_struct___program {
	struct fs_struct___program *fs;
};

#pragma clang attribute pop

/* Unlike its inode, these stay the same when one build is unpacked again, as in a container. */
static __always_inline __u32 executable_id(struct file___files *file)
{
	struct inode___program *inode = (void *)PEEK(file, f_inode);
	__u64 changed;

	if (bpf_core_field_exists(inode->i_mtime_sec))
		changed = PEEK(inode, i_mtime_sec);
	else if (bpf_core_field_exists(inode->__i_mtime))
		changed = PEEK(inode, __i_mtime.tv_sec);
	else
		changed = PEEK(inode, i_mtime.tv_sec);
	return hash_add(hash_add(0, changed), PEEK((struct inode___files *)inode, i_size)) >> 32
		       ?: 1;
}

static __always_inline void read_file_name(char *name, struct file___files *file)
{
	struct dentry___files *dentry = PEEK(file, f_path.dentry);

	bpf_probe_read_kernel_str(name, PROGRAM_NAME_SIZE, PEEK(dentry, d_name.name));
}

struct path_scan {
	const char *at, *name;
};

/* Takes eight bytes at a time, since a read can cost a call. */
static long scan_path(__u32 index, struct path_scan *scan)
{
	__u64 word = 0;

	bpf_probe_read_kernel_str(&word, sizeof(word), scan->at);
	for (int i = 0; i < 7; i++) {
		/* Without branches, which would multiply the verifier's work. */
		__u64 is_slash = (((word >> 8 * i & 0xff) ^ '/') - 1) >> 63;

		OPAQUE(is_slash);
		scan->name += (scan->at + i + 1 - scan->name) * is_slash;
	}
	scan->at += 7;
	return !(word >> 48 & 0xff);
}

static __always_inline void read_last_part(char *name, const char *path)
{
	struct path_scan scan = { path, path };

	bpf_loop(PATH_SIZE / 7, scan_path, &scan, 0);
	bpf_probe_read_kernel_str(name, PROGRAM_NAME_SIZE, scan.name);
}

/* A program that is run by its descriptor, or as /proc/self/exe, has no name in its path. */
static __always_inline bool is_anonymous(const char *path)
{
	char start[8] = {};

	bpf_probe_read_kernel_str(start, sizeof(start), path);
	return !bpf_strncmp(start, 6, "/proc/") || !bpf_strncmp(start, 7, "/dev/fd");
}

static __always_inline void read_rights(struct process_rights *rights, struct task_struct *task)
{
	struct task_struct___process *it = (void *)task;

	rights->uid = BPF_CORE_READ(it, real_cred, fsuid.val);
	rights->gid = BPF_CORE_READ(it, real_cred, fsgid.val);
	rights->mount_namespace = BPF_CORE_READ(it, nsproxy, mnt_ns, ns.inum);
}

/* Walks up to the process's own root, below which its script is looked for. */
static __always_inline void read_directory(struct script_record *record, struct task_struct *task)
{
	struct fs_struct___program *fs = BPF_CORE_READ((struct task_struct___program *)task, fs);
	struct dentry___files *dentry = BPF_CORE_READ(fs, pwd.dentry);
	struct dentry___files *root = BPF_CORE_READ(fs, root.dentry);
	struct mount___files *mount = NULL;

	mount = (void *)BPF_CORE_READ(fs, pwd.mnt) - bpf_core_field_offset(mount->mnt);
	record->directory_size = 0;
#pragma nounroll
	for (int step = 0; step < DIRECTORY_MAX_STEPS && dentry != root; step++) {
		__u64 size = (__u32)READ_ONCE(record->directory_size);

		OPAQUE(size);
		if (size >= DIRECTORY_SIZE)
			break;
		if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
			dentry = BPF_CORE_READ(mount, mnt_mountpoint);
			mount = BPF_CORE_READ(mount, mnt_parent);
			continue;
		}
		record->directory_size +=
			bpf_probe_read_kernel_str(record->directory + size, DIRECTORY_PART_SIZE,
						  BPF_CORE_READ(dentry, d_name.name));
		dentry = BPF_CORE_READ(dentry, d_parent);
	}
	if (dentry != root)
		record->directory_size = -1;
}

/* Most shells are run as `sh -c`, and need not be looked at. */
static __always_inline bool runs_a_string(struct mm_struct___totals *mm)
{
	const char *arguments = (const char *)PEEK(mm, arg_start);
	char word[32] = {};
	long size = bpf_probe_read_user_str(word, sizeof(word), arguments);

	return size > 0 && size < (long)sizeof(word) &&
	       bpf_probe_read_user_str(word, 4, arguments + size) == 3 && word[0] == '-' &&
	       word[1] == 'c';
}

/* exec() has just written the arguments, so they are resident, and no program has changed them. */
static __always_inline void read_arguments(struct script_record *record,
					   struct mm_struct___totals *mm)
{
	__u64 start = PEEK(mm, arg_start), size = PEEK(mm, arg_end) - start;

	record->arguments_size = size;
	if (size > ARGUMENTS_SIZE)
		size = ARGUMENTS_SIZE;
	/* Older verifiers know the bound only if the register that is passed was itself compared.
	 */
	OPAQUE(size);
	if (size > ARGUMENTS_SIZE)
		return;
	if (bpf_probe_read_user(record->arguments, size, (void *)start))
		record->arguments_size = 0;
}
