/*
 * Keys for the ends of pipes and sockets. The key that one end gives for the other is the key that
 * the other gives for itself, so they can be paired without a pointer from one to the other.
 */
#pragma once

#include <bpf/bpf_endian.h>

#include "bpf/common/hash.bpf.h"
#include "bpf/waits/descriptors.bpf.h"

#define FMODE_READ 0x1
#define FMODE_WRITE 0x2
#define LOOPBACK_NETWORK 127

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inode___channels {
	unsigned long i_ino;
};

struct file___channels {
	unsigned int f_mode;
	struct inode___channels *f_inode;
};

struct socket___channels {
	struct file___channels *file;
};

struct sock___channels {
	struct socket___channels *sk_socket;
};

struct sock_common___channels {
	__u32 skc_daddr, skc_rcv_saddr;
	__u16 skc_dport, skc_num, skc_family;
	struct {
		void *net;
	} skc_net;
	struct in6_addr___channels {
		char unread; /* Clang 19 crashes on an empty one. */
	} skc_v6_daddr, skc_v6_rcv_saddr;
};

#pragma clang attribute pop

/* A global function takes no kernel pointer. For iterators, of which only one runs at a time. */
static __always_inline __u64 as_number(const void *pointer)
{
	static volatile __u64 number;

	number = (__u64)pointer;
	return number;
}

enum channel_side {
	THIS_END,
	OTHER_END
};

/* One of a network socket's two addresses, as IPv6. Returns its port. */
static __always_inline __u16 read_endpoint(__u64 socket, enum channel_side side, __u32 address[4])
{
	struct sock_common___channels *sk = (void *)socket;

	if (BPF_CORE_READ(sk, skc_family) == AF_INET6 && bpf_core_field_exists(sk->skc_v6_daddr)) {
		if (side == OTHER_END)
			bpf_core_read(address, 16, &sk->skc_v6_daddr);
		else
			bpf_core_read(address, 16, &sk->skc_v6_rcv_saddr);
	} else {
		address[0] = address[1] = 0;
		address[2] = bpf_htonl(0xffff);
		address[3] = side == OTHER_END ? BPF_CORE_READ(sk, skc_daddr)
					       : BPF_CORE_READ(sk, skc_rcv_saddr);
	}
	return side == OTHER_END ? bpf_ntohs(BPF_CORE_READ(sk, skc_dport))
				 : BPF_CORE_READ(sk, skc_num);
}

/* Each network namespace has loopback addresses of its own. */
__noinline __u64 endpoint_key(__u64 socket, int side)
{
	struct sock_common___channels *sk = (void *)socket;
	__u32 address[4] = { 0 };
	__u64 key = read_endpoint(socket, side, address);

	key = hash_add(key, (__u64)address[0] << 32 | address[1]);
	key = hash_add(key, (__u64)address[2] << 32 | address[3]);
	if (!address[0] && bpf_core_field_exists(sk->skc_net.net) &&
	    (address[3] == bpf_htonl(1) || bpf_ntohl(address[3]) >> 24 == LOOPBACK_NETWORK))
		key = hash_add(key, (__u64)BPF_CORE_READ(sk, skc_net.net));
	return key;
}

static __always_inline __u64 open_file_key(__u64 file)
{
	return file ? hash_add(0, file) : 0;
}

/* Addresses are soon used again, so each key has an inode's number or a port in it. 0: none. */
__noinline __u64 channel_key(__u64 address, int side)
{
	struct file___channels *file = (void *)address;
	struct inode___channels *inode = BPF_CORE_READ(file, f_inode);
	struct unix_sock___waits *local = (void *)socket_of((void *)address);
	__u64 sk = (__u64)local, peer;
	__u16 family;

	if ((BPF_CORE_READ((struct inode___waits *)inode, i_mode) & S_IFMT) == S_IFIFO) {
		bool reads = BPF_CORE_READ(file, f_mode) & FMODE_READ;

		return hash_add(hash_add((__u64)inode, BPF_CORE_READ(inode, i_ino)),
				reads == (side == THIS_END));
	}
	family = sk ? BPF_CORE_READ((struct sock_common___channels *)sk, skc_family) : 0;
	if (family == AF_INET || family == AF_INET6)
		return hash_add(hash_add(0, endpoint_key(sk, side)), endpoint_key(sk, !side));
	if (family != AF_UNIX || !bpf_core_field_exists(local->peer))
		return 0;
	peer = (__u64)BPF_CORE_READ(local, peer);
	if (side == OTHER_END)
		return peer ? hash_add(peer, BPF_CORE_READ(inode, i_ino)) : 0;
	return hash_add(
		sk, BPF_CORE_READ((struct sock___channels *)peer, sk_socket, file, f_inode, i_ino));
}
