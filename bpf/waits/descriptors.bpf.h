/* Tells what a descriptor is open on, and whether a socket's peer owes it a reply. */
#pragma once

#include "bpf/common/common.bpf.h"
#include "include/bpf/waits.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFCHR 0020000
#define S_IFIFO 0010000
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define IPPROTO_TCP 6
#define TCP_ESTABLISHED 1
#define TCP_SYN_SENT 2
#define NFS_MAGIC 0x6969
#define FUSE_MAGIC 0x65735546
#define ANON_INODE_MAGIC 0x09041934

#define EPOLL_ITEMS 32	    /* No more of an epoll set's descriptors are looked at. */
#define FORWARD_JIFFIES 100 /* A proxy passes a request on within this time. */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct super_block___waits {
	unsigned long s_magic;
};

struct inode___waits {
	unsigned short i_mode;
	struct super_block___waits *i_sb;
};

struct file___waits {
	struct inode___waits *f_inode;
	void *private_data;
};

struct fdtable___waits {
	unsigned int max_fds;
	struct file___waits **fd;
};

struct files_struct___waits {
	struct fdtable___waits *fdt;
};

struct task_struct___files {
	struct files_struct___waits *files;
};

struct sock___waits {
	struct sock_common___waits {
		unsigned short skc_family;
		unsigned char skc_state;
	} __sk_common;
	__u16 sk_protocol;
	__u32 sk_max_ack_backlog;
};

struct socket___waits {
	struct sock___waits *sk;
};

struct unix_sock___waits {
	void *addr;
	struct unix_sock___waits *peer;
};

struct inet_connection_sock___waits {
	struct {
		__u32 lrcvtime;
	} icsk_ack;
};

struct tcp_sock___waits {
	__u32 lsndtime, rcv_nxt, snd_wl1, snd_una, write_seq;
	__u64 bytes_sent, bytes_received;
};

struct rb_node___waits {
	struct rb_node___waits *rb_left, *rb_right;
};

struct eventpoll___waits {
	struct rb_root_cached___waits {
		struct rb_root___waits {
			struct rb_node___waits *rb_node;
		} rb_root;
	} rbr;
};

/* It starts with its node in the tree, and `ffd` starts with the file. */
struct epitem___waits {
	struct {
		char unread; /* clang 19 crashes on relocating a field of an empty type. */
	} ffd;
};

#pragma clang attribute pop

enum socket_state {
	SOCKET_NONE,
	SOCKET_SERVER,	    /* It waits for a request: it was accepted, or has no one peer. */
	SOCKET_OWES_REPLY,  /* An accepted TCP connection on which the client spoke last. */
	SOCKET_CLIENT,	    /* This side connected. */
	SOCKET_AWAITS_REPLY /* This side connected by TCP, and spoke last. */
};

/* Both times are in jiffies. */
static __always_inline __u32 received_at(__u64 sk)
{
	return BPF_CORE_READ((struct inet_connection_sock___waits *)sk, icsk_ack.lrcvtime);
}

static __always_inline __u32 sent_at(__u64 sk)
{
	return BPF_CORE_READ((struct tcp_sock___waits *)sk, lsndtime);
}

static __always_inline bool tcp_spoke_last(__u64 sk)
{
	struct tcp_sock___waits *tcp = (void *)sk;
	__s32 later = (__s32)(sent_at(sk) - received_at(sk));

	if (!BPF_CORE_READ(tcp, bytes_sent) || !BPF_CORE_READ(tcp, bytes_received))
		return BPF_CORE_READ(tcp, bytes_sent);
	if (later)
		return later > 0;
	/* Within one jiffy: ours is not acknowledged, or the last segment to come had no data. */
	return BPF_CORE_READ(tcp, snd_una) != BPF_CORE_READ(tcp, write_seq) ||
	       BPF_CORE_READ(tcp, snd_wl1) == BPF_CORE_READ(tcp, rcv_nxt);
}

/* An `enum socket_state`. Global, so that the verifier walks it once. */
__noinline int state_of_socket(__u64 address)
{
	struct sock___waits *sk = (void *)address;
	struct unix_sock___waits *local = (void *)address;
	__u16 family = BPF_CORE_READ(sk, __sk_common.skc_family);
	__u8 state = BPF_CORE_READ(sk, __sk_common.skc_state);

	if (!sk)
		return SOCKET_NONE;
	if (family == AF_UNIX && bpf_core_field_exists(local->peer) && !BPF_CORE_READ(local, addr))
		return BPF_CORE_READ(local, peer, addr) ? SOCKET_CLIENT : SOCKET_SERVER;
	if (family != AF_INET && family != AF_INET6)
		return SOCKET_SERVER;
	if (BPF_CORE_READ(sk, sk_protocol) != IPPROTO_TCP)
		return state == TCP_ESTABLISHED ? SOCKET_CLIENT : SOCKET_SERVER;
	if (state != TCP_ESTABLISHED)
		return state == TCP_SYN_SENT ? SOCKET_AWAITS_REPLY : SOCKET_SERVER;
	if (!BPF_CORE_READ(sk, sk_max_ack_backlog)) /* An accepted socket has its listener's. */
		return tcp_spoke_last(address) ? SOCKET_AWAITS_REPLY : SOCKET_CLIENT;
	if (tcp_spoke_last(address) ||
	    !BPF_CORE_READ((struct tcp_sock___waits *)sk, bytes_received))
		return SOCKET_SERVER;
	return SOCKET_OWES_REPLY;
}

/* The address of a file's `struct sock`, or 0. */
static __always_inline __u64 socket_of(struct file___waits *file)
{
	struct socket___waits *socket;

	if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
		return 0;
	socket = BPF_CORE_READ(file, private_data);
	return (__u64)BPF_CORE_READ(socket, sk);
}

static __always_inline struct file___waits *file_of(struct task_struct *task, __u32 fd)
{
	struct fdtable___waits *table =
		BPF_CORE_READ((struct task_struct___files *)task, files, fdt);
	struct file___waits *file = NULL;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}

/* An `enum wait_file`. */
__noinline int kind_of_file(__u64 address)
{
	struct file___waits *file = (void *)address;
	unsigned long magic = BPF_CORE_READ(file, f_inode, i_sb, s_magic);

	switch (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) {
	case S_IFIFO:
		return WAIT_FILE_PIPE;
	case S_IFSOCK:
		return state_of_socket(socket_of(file)) == SOCKET_SERVER ? WAIT_FILE_SERVER_SOCKET
									 : WAIT_FILE_SOCKET;
	case S_IFCHR:
		return WAIT_FILE_DEVICE;
	}
	if (magic == NFS_MAGIC)
		return WAIT_FILE_NFS;
	if (magic == FUSE_MAGIC)
		return WAIT_FILE_FUSE;
	return magic == ANON_INODE_MAGIC ? WAIT_FILE_DEVICE : WAIT_FILE_NONE;
}

/* A walk over the tree of an epoll set, which takes no lock. Only one pass runs at a time. */
static struct {
	__u64 nodes[EPOLL_ITEMS], count;
	__u64 client, upstream; /* The sockets of the latest request that came in, and went out. */
} epoll_walk;

static __always_inline void queue_node(struct rb_node___waits *node)
{
	__u64 count = epoll_walk.count;

	if (node && count < EPOLL_ITEMS) {
		epoll_walk.nodes[count] = (__u64)node;
		epoll_walk.count++;
	}
}

static long visit_epoll_item(__u64 index, void *unused)
{
	struct rb_node___waits *node = (void *)epoll_walk.nodes[index % EPOLL_ITEMS];
	__u64 sk, client = epoll_walk.client, upstream = epoll_walk.upstream;
	struct file___waits *file = NULL;
	int state;

	if (index >= epoll_walk.count)
		return 1;
	queue_node(BPF_CORE_READ(node, rb_left));
	queue_node(BPF_CORE_READ(node, rb_right));
	bpf_core_read(&file, sizeof(file), &((struct epitem___waits *)node)->ffd);
	sk = socket_of(file);
	state = sk ? state_of_socket(sk) : SOCKET_NONE;
	if (state == SOCKET_OWES_REPLY &&
	    (!client || (__s32)(received_at(sk) - received_at(client)) > 0))
		epoll_walk.client = sk;
	if (state == SOCKET_AWAITS_REPLY &&
	    (!upstream || (__s32)(sent_at(sk) - sent_at(upstream)) > 0))
		epoll_walk.upstream = sk;
	return 0;
}

/*
 * Whether an event loop has passed a client's request on, and neither has been answered. Each half
 * alone is common at rest: a long poll, or a stream of logs.
 */
__noinline int epoll_awaits_upstream(__u64 file)
{
	struct eventpoll___waits *set = BPF_CORE_READ((struct file___waits *)file, private_data);

	epoll_walk.count = epoll_walk.client = epoll_walk.upstream = 0;
	queue_node(BPF_CORE_READ(set, rbr.rb_root.rb_node));
	bpf_loop(EPOLL_ITEMS, visit_epoll_item, NULL, 0);
	return epoll_walk.client && epoll_walk.upstream &&
	       sent_at(epoll_walk.upstream) - received_at(epoll_walk.client) <= FORWARD_JIFFIES;
}
