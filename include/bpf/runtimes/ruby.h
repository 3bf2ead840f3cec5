/* What the step through Ruby needs to know of one build, and what it makes of a frame. */
#pragma once

#include <stdbool.h>

#include "include/bpf/runtimes/runtimes.h"

/* File offsets. */
struct ruby_range {
	__u64 start, end;
};

static inline __attribute__((always_inline)) bool ruby_holds(const struct ruby_range *range,
							     __u64 offset)
{
	return offset >= range->start && offset < range->end;
}

struct ruby_layout {
	/* Where the loader puts the file's index among those that have thread-local storage. */
	__u64 tls_module; /* From the file's base. 0 for a program, whose index is 1. */
	/* Or, if not 0, where it puts the distance from a thread's pointer to the file's block. */
	__u64 tls_distance;
	struct ruby_range code; /* All of the file's. */
	struct ruby_range loop; /* rb_vm_exec(), or zeros. */
	/* The offset of a thread's table of TLS blocks from its pointer, and an entry's size. */
	__u32 tls_table, tls_entry_size;
	__u32 tls_start, tls_words; /* The part of the block that may hold ruby_current_ec. */
	__u32 frame_size;
	__u32 tag_previous; /* The offset in a tag of the pointer to the one outside it. */
};

/* The starts of Ruby's structs, as far as they are the same from 3.1 to 3.4. */

/* rb_iseq_t: the compiled code of a method, a block, a class's body or a file. */
#define RUBY_ISEQ_BODY 16
struct ruby_iseq_body {
	__u32 type, size;
	__u64 instructions;
	__u64 parameters[6];
	__u64 path, base_label, label;
};

/* rb_callable_method_entry_t */
struct ruby_method {
	__u64 flags, defined_class, definition, called_id, owner;
};

/* The objects that only the VM sees share one type, and have their own above it. */
enum ruby_internal_type {
	RUBY_SPECIAL_VARIABLES = 2,
	RUBY_METHOD_ENTRY = 6,
	RUBY_ISEQ = 7,
};

static inline __attribute__((always_inline)) bool ruby_is_internal(__u64 flags,
								   enum ruby_internal_type type)
{
	return (flags & 0xf01f) == ((__u64)type << 12 | 0x1a);
}

/*
 * A frame's first word is its iseq and its position in that; it is 0 for a C method. The second is
 * its method entry, if it is in a method, and a check value.
 */
#define RUBY_ADDRESS_BITS (ARCH_ADDRESS_BITS - 3)
#define RUBY_NUMBER_MASK (RUNTIME_WORD_MASK >> RUBY_ADDRESS_BITS)

static inline __attribute__((always_inline)) __u64 ruby_word(__u64 address, __u64 number)
{
	return (number & RUBY_NUMBER_MASK) << RUBY_ADDRESS_BITS | address >> 3;
}

static inline __attribute__((always_inline)) __u64 ruby_word_address(__u64 word)
{
	return (word & ((1ULL << RUBY_ADDRESS_BITS) - 1)) << 3;
}

/* These two tell an object from another that is later made at the same address. */
static inline __attribute__((always_inline)) __u64
ruby_check_iseq(__u64 check, const struct ruby_iseq_body *body)
{
	check = runtime_check_add(runtime_check_add(check, body->size), body->instructions);
	return runtime_check_add(runtime_check_add(check, body->path), body->label);
}

static inline __attribute__((always_inline)) __u64
ruby_check_method(const struct ruby_method *method)
{
	__u64 check = runtime_check_add(0, method->definition);

	return runtime_check_add(runtime_check_add(check, method->called_id), method->owner);
}
