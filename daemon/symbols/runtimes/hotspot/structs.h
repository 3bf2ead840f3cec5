/*
 * The tables in which HotSpot describes its own structs for debuggers. They are filled in when the
 * library is loaded, so they are read from a process.
 */
#pragma once

#include "daemon/symbols/runtimes/confined/runtime.h"
#include "include/bpf/runtimes/hotspot.h"

/* Variables that are found by their symbols. Those of virtual threads are in no table. */
enum jvm_symbol {
	SYMBOL_FIELDS,
	SYMBOL_FIELD_STRIDE,
	SYMBOL_FIELD_TYPE,
	SYMBOL_FIELD_NAME,
	SYMBOL_FIELD_OFFSET,
	SYMBOL_FIELD_ADDRESS,
	SYMBOL_TYPES,
	SYMBOL_TYPE_STRIDE,
	SYMBOL_TYPE_NAME,
	SYMBOL_TYPE_SIZE,
	SYMBOL_RETURN_BARRIER,
	SYMBOL_COMPRESSES_REFERENCES,
	SYMBOL_CONTINUATION_TAIL,
	SYMBOL_CHUNK_PARENT,
	SYMBOL_CHUNK_SP,
	SYMBOL_CHUNK_STACK,
	SYMBOL_CHUNK_SIZE,
	SYMBOL_CHUNK_BOTTOM, /* A JVM has this or the next. */
	SYMBOL_CHUNK_ARGUMENTS,
	SYMBOL_COUNT
};

/* The offset of a field, the address of a static one, or the size of a type. */
enum jvm_field {
	THREAD_COUNT,
	CODE_HEAPS,
	ARRAY_LENGTH,
	ARRAY_DATA,
	HEAP_MEMORY,
	HEAP_SEGMENT_MAP,
	HEAP_SEGMENT_SHIFT,
	SPACE_START,
	SPACE_END,
	BLOCK_HEADER_SIZE,
	BLOCK_IS_USED,
	INTERPRETER_CODE,
	QUEUE_BUFFER,
	QUEUE_SIZE,
	CALL_STUB_RETURN,
	REFERENCE_BASE,
	REFERENCE_SHIFT,
	BLOB_NAME,
	BLOB_HEADER_SIZE,
	BLOB_CODE,
	BLOB_CODE_END,
	BLOB_FRAME_SIZE,
	BLOB_FRAME_COMPLETE,
	BLOB_MUTABLE_DATA,
	NMETHOD_SIZE,
	NMETHOD_METHOD,
	NMETHOD_COMPILE_ID,
	NMETHOD_ENTRY,
	NMETHOD_ORIGINAL_PC,
	NMETHOD_DEOPT_HANDLER,
	NMETHOD_DEOPT_HANDLE_HANDLER,
	NMETHOD_IMMUTABLE_DATA,
	NMETHOD_METADATA,
	NMETHOD_SCOPES,
	NMETHOD_PCS,
	NMETHOD_PCS_END,
	PC_SIZE,
	PC_OFFSET,
	PC_SCOPE,
	METHOD_CONST,
	CONST_METHOD_SIZE,
	CONST_METHOD_POOL,
	CONST_METHOD_FLAGS,
	CONST_METHOD_WORDS,
	CONST_METHOD_CODE_SIZE,
	CONST_METHOD_NAME,
	POOL_SIZE,
	POOL_CLASS,
	POOL_LENGTH,
	SOURCE_FILE, /* In the pool from 15, and in the class before. */
	CLASS_NAME,
	NAME_LENGTH,
	NAME_TEXT,
	THREAD_MONITOR, /* Stacks can be read without this and those that follow. */
	THREAD_OS,
	THREAD_STACK_BASE,
	OS_THREAD_ID,
	MONITOR_OWNER,
	JVM_FIELD_COUNT
};

/* What a reader knows of its JVM. */
struct jvm {
	uint32_t major;
	uint64_t symbols[SYMBOL_COUNT]; /* From the file's base; 0 if it has no such symbol. */
	uint64_t at[JVM_FIELD_COUNT];
};

/* Fills in `symbols`. False if the file has no tables. */
bool jvm_find_symbols(const struct image *image, struct jvm *jvm);
/* Fills in `at`. False if the tables lack a field that this version should have. */
bool jvm_read_tables(struct target *target, struct jvm *jvm);
