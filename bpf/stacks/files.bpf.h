/* The identity and the path of a mapped file. */
#pragma once

#include "bpf/common/hash.bpf.h"
#include "bpf/common/peek.bpf.h"
#include "include/arch.h"
#include "include/bpf/stack.h"

#define OVERLAYFS_MAGIC 0x794c7630
#define PATH_MAX_STEPS 64
/* The kernel keeps a flag above the nanoseconds, which stat() sets. */
#define CTIME_NS_MASK 0x3fffffff

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct super_block___files {
	__u32 s_dev;
	unsigned long s_magic;
};

struct timespec64___files {
	__s64 tv_sec;
	long tv_nsec;
};

struct inode___files {
	struct super_block___files *i_sb;
	unsigned long i_ino;
	__s64 i_size;
	__u32 i_generation;
	struct timespec64___files i_ctime;   /* Until Linux 6.5, */
	struct timespec64___files __i_ctime; /* until 6.10, */
	__s64 i_ctime_sec;		     /* and since. */
	__u32 i_ctime_nsec;
};

struct qstr___files {
	const char *name;
};

struct dentry___files {
	struct dentry___files *d_parent;
	struct qstr___files d_name;
	struct super_block___files *d_sb;
};

struct vfsmount___files {
	struct dentry___files *mnt_root;
	struct super_block___files *mnt_sb;
};

struct mount___files {
	struct mount___files *mnt_parent;
	struct dentry___files *mnt_mountpoint;
	struct vfsmount___files mnt;
};

struct path___files {
	struct vfsmount___files *mnt;
	struct dentry___files *dentry;
};

struct file___files {
	struct inode___files *f_inode;
	struct path___files f_path;
};

struct backing_file___files {
	struct path___files user_path;
};

#pragma clang attribute pop

/* Of a struct that is a whole number of words, with no padding. Never 0. */
static __always_inline __u64 hash_struct(const void *key, __u32 size)
{
	return hash_words(0, key, size) ?: 1;
}

static __always_inline __u64 code_id(enum code_kind kind, __u64 hash)
{
	return (__u64)kind << CODE_KIND_SHIFT | hash >> (64 - CODE_KIND_SHIFT);
}

static __always_inline __u64 inode_ctime(struct inode___files *inode)
{
	if (bpf_core_field_exists(inode->i_ctime_sec))
		return PEEK(inode, i_ctime_sec) << 30 | (PEEK(inode, i_ctime_nsec) & CTIME_NS_MASK);
	if (bpf_core_field_exists(inode->__i_ctime))
		return PEEK(inode, __i_ctime.tv_sec) << 30 |
		       (PEEK(inode, __i_ctime.tv_nsec) & CTIME_NS_MASK);
	return PEEK(inode, i_ctime.tv_sec) << 30 | PEEK(inode, i_ctime.tv_nsec);
}

/* The code id of a struct file. Writing to the file changes it. */
__noinline __u64 file_code_id(__u64 file)
{
	struct inode___files *inode = PEEK((struct file___files *)file, f_inode);
	struct super_block___files *sb = PEEK(inode, i_sb);
	__u64 hash = (__u64)PEEK(sb, s_dev) << 32;

	hash = hash_add(hash, PEEK(inode, i_generation));
	hash = hash_add(hash, PEEK(inode, i_ino));
	hash = hash_add(hash, PEEK(inode, i_size));
	return code_id(CODE_FILE, hash_add(hash, inode_ctime(inode)));
}

/* A walk from a file up to the root of its mount namespace. */
struct path_walk {
	__u64 dentry, mount;
	__u64 length; /* Of `record.names`. */
	struct code_record record;
};

/* Returns 0 to go on, 1 at the root, and -1 if the path is too long. */
__noinline int path_step(struct path_walk *walk)
{
	struct dentry___files *dentry;
	struct mount___files *mount;
	__u64 length, parent;
	long size;

	if (!walk)
		return -1;
	dentry = (void *)walk->dentry;
	mount = (void *)walk->mount;
	if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		walk->dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
		walk->mount = (__u64)BPF_CORE_READ(mount, mnt_parent);
		return walk->mount == (__u64)mount;
	}
	length = walk->length;
	OPAQUE(length);
	if (length >= CODE_PATH_SIZE)
		return -1;
	size = bpf_probe_read_kernel_str(walk->record.names + length, CODE_NAME_SIZE,
					 BPF_CORE_READ(dentry, d_name.name));
	if (size <= 0)
		return -1;
	walk->length += size;
	parent = (__u64)BPF_CORE_READ(dentry, d_parent);
	walk->dentry = parent;
	return parent == (__u64)dentry; /* In no directory, like a memfd. */
}

/*
 * The path that the process used. Since Linux 6.7 a file under overlayfs keeps that in a larger
 * struct. The flag that says so has moved, so the path itself is checked.
 */
static __always_inline struct path___files *file_user_path(__u64 file)
{
	struct backing_file___files *backing = (void *)file;

	if (bpf_core_field_exists(backing->user_path)) {
		struct super_block___files *sb = BPF_CORE_READ(backing, user_path.dentry, d_sb);

		if (sb && BPF_CORE_READ(sb, s_magic) == OVERLAYFS_MAGIC &&
		    sb == BPF_CORE_READ(backing, user_path.mnt, mnt_sb))
			return __builtin_preserve_access_index(&backing->user_path);
	}
	return __builtin_preserve_access_index(&((struct file___files *)file)->f_path);
}

/* Fills `record.names` and `length`. Of a path that is too long, only the innermost parts stay. */
static __always_inline void path_read(struct path_walk *walk, __u64 file)
{
	struct path___files *path = file_user_path(file);
	struct mount___files *mount = NULL;

	walk->dentry = (__u64)BPF_CORE_READ(path, dentry);
	walk->mount = (__u64)BPF_CORE_READ(path, mnt) - bpf_core_field_offset(mount->mnt);
#pragma nounroll
	for (int i = 0; i < PATH_MAX_STEPS; i++)
		if (path_step(walk))
			break;
}
