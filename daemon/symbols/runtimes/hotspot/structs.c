#include "daemon/symbols/runtimes/hotspot/structs.h"

#define ENTRY_WORDS_MAX 16
#define NAME_SIZE 64
#define EVER 0, UINT8_MAX
#define FROM(major) major, UINT8_MAX
#define UNTIL(major) 0, major

static const char *const symbol_names[SYMBOL_COUNT] = {
	[SYMBOL_FIELDS] = "gHotSpotVMStructs",
	[SYMBOL_FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
	[SYMBOL_FIELD_TYPE] = "gHotSpotVMStructEntryTypeNameOffset",
	[SYMBOL_FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
	[SYMBOL_FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
	[SYMBOL_FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
	[SYMBOL_TYPES] = "gHotSpotVMTypes",
	[SYMBOL_TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
	[SYMBOL_TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
	[SYMBOL_TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
	[SYMBOL_RETURN_BARRIER] = "_ZN12StubRoutines19_cont_returnBarrierE",
	[SYMBOL_COMPRESSES_REFERENCES] = "UseCompressedOops",
	[SYMBOL_CONTINUATION_TAIL] = "_ZN28jdk_internal_vm_Continuation12_tail_offsetE",
	[SYMBOL_CHUNK_PARENT] = "_ZN26jdk_internal_vm_StackChunk14_parent_offsetE",
	[SYMBOL_CHUNK_SP] = "_ZN26jdk_internal_vm_StackChunk10_sp_offsetE",
	[SYMBOL_CHUNK_BOTTOM] = "_ZN26jdk_internal_vm_StackChunk14_bottom_offsetE",
	[SYMBOL_CHUNK_SIZE] = "_ZN26jdk_internal_vm_StackChunk12_size_offsetE",
	[SYMBOL_CHUNK_ARGUMENTS] = "_ZN26jdk_internal_vm_StackChunk15_argsize_offsetE",
	[SYMBOL_CHUNK_STACK] = "_ZN23InstanceStackChunkKlass16_offset_of_stackE",
};

/* What each field is called, from one version to another. An empty name means the type's size. */
static const struct row {
	enum jvm_field field;
	const char *type, *name;
	uint8_t first, last;
} rows[] = {
	{ THREAD_COUNT, "Threads", "_number_of_threads", EVER },
	{ CODE_HEAPS, "CodeCache", "_heap", UNTIL(8) },
	{ CODE_HEAPS, "CodeCache", "_heaps", FROM(9) },
	{ ARRAY_LENGTH, "GenericGrowableArray", "_len", UNTIL(15) },
	{ ARRAY_LENGTH, "GrowableArrayBase", "_len", FROM(16) },
	{ ARRAY_DATA, "GrowableArray<int>", "_data", EVER },
	{ HEAP_MEMORY, "CodeHeap", "_memory", EVER },
	{ HEAP_SEGMENT_MAP, "CodeHeap", "_segmap", EVER },
	{ HEAP_SEGMENT_SHIFT, "CodeHeap", "_log2_segment_size", EVER },
	{ SPACE_START, "VirtualSpace", "_low_boundary", EVER },
	{ SPACE_END, "VirtualSpace", "_high_boundary", EVER },
	{ BLOCK_HEADER_SIZE, "HeapBlock", "", EVER },
	{ BLOCK_IS_USED, "HeapBlock::Header", "_used", EVER },
	{ INTERPRETER_CODE, "AbstractInterpreter", "_code", EVER },
	{ QUEUE_BUFFER, "StubQueue", "_stub_buffer", EVER },
	{ QUEUE_SIZE, "StubQueue", "_buffer_limit", EVER },
	{ CALL_STUB_RETURN, "StubRoutines", "_call_stub_return_address", EVER },
	{ REFERENCE_BASE, "CompressedOops", "_narrow_oop._base", 21, 23 },
	{ REFERENCE_BASE, "CompressedOops", "_base", FROM(24) },
	{ REFERENCE_SHIFT, "CompressedOops", "_narrow_oop._shift", 21, 23 },
	{ REFERENCE_SHIFT, "CompressedOops", "_shift", FROM(24) },
	{ BLOB_NAME, "CodeBlob", "_name", EVER },
	{ BLOB_HEADER_SIZE, "CodeBlob", "_header_size", EVER },
	{ BLOB_CODE, "CodeBlob", "_code_offset", UNTIL(8) },
	{ BLOB_CODE, "CodeBlob", "_code_begin", 9, 22 },
	{ BLOB_CODE, "CodeBlob", "_code_offset", FROM(23) },
	{ BLOB_CODE_END, "CodeBlob", "_data_offset", EVER },
	{ BLOB_FRAME_SIZE, "CodeBlob", "_frame_size", EVER },
	{ BLOB_FRAME_COMPLETE, "CodeBlob", "_frame_complete_offset", EVER },
	{ BLOB_MUTABLE_DATA, "CodeBlob", "_mutable_data", FROM(25) },
	{ NMETHOD_SIZE, "nmethod", "", EVER },
	{ NMETHOD_METHOD, "nmethod", "_method", UNTIL(8) },
	{ NMETHOD_METHOD, "CompiledMethod", "_method", 9, 22 },
	{ NMETHOD_METHOD, "nmethod", "_method", FROM(23) },
	{ NMETHOD_COMPILE_ID, "nmethod", "_compile_id", EVER },
	{ NMETHOD_ENTRY, "nmethod", "_verified_entry_point", UNTIL(22) },
	{ NMETHOD_ENTRY, "nmethod", "_verified_entry_offset", FROM(23) },
	{ NMETHOD_ORIGINAL_PC, "nmethod", "_orig_pc_offset", EVER },
	{ NMETHOD_DEOPT_HANDLER, "nmethod", "_deoptimize_offset", UNTIL(8) },
	{ NMETHOD_DEOPT_HANDLER, "CompiledMethod", "_deopt_handler_begin", 9, 22 },
	{ NMETHOD_DEOPT_HANDLER, "nmethod", "_deopt_handler_offset", FROM(23) },
	{ NMETHOD_DEOPT_HANDLE_HANDLER, "nmethod", "_deoptimize_mh_offset", UNTIL(8) },
	{ NMETHOD_DEOPT_HANDLE_HANDLER, "CompiledMethod", "_deopt_mh_handler_begin", 9, 22 },
	{ NMETHOD_DEOPT_HANDLE_HANDLER, "nmethod", "_deopt_mh_handler_offset", FROM(23) },
	{ NMETHOD_IMMUTABLE_DATA, "nmethod", "_immutable_data", FROM(23) },
	{ NMETHOD_METADATA, "nmethod", "_metadata_offset", UNTIL(24) },
	{ NMETHOD_METADATA, "CodeBlob", "_relocation_size", FROM(25) },
	{ NMETHOD_SCOPES, "nmethod", "_scopes_data_offset", UNTIL(8) },
	{ NMETHOD_SCOPES, "CompiledMethod", "_scopes_data_begin", 9, 22 },
	{ NMETHOD_SCOPES, "nmethod", "_scopes_data_offset", FROM(23) },
	{ NMETHOD_PCS, "nmethod", "_scopes_pcs_offset", EVER },
	{ NMETHOD_PCS_END, "nmethod", "_dependencies_offset", UNTIL(22) },
	{ NMETHOD_PCS_END, "nmethod", "_scopes_data_offset", FROM(23) },
	{ PC_SIZE, "PcDesc", "", EVER },
	{ PC_OFFSET, "PcDesc", "_pc_offset", EVER },
	{ PC_SCOPE, "PcDesc", "_scope_decode_offset", EVER },
	{ METHOD_CONST, "Method", "_constMethod", EVER },
	{ CONST_METHOD_SIZE, "ConstMethod", "", EVER },
	{ CONST_METHOD_POOL, "ConstMethod", "_constants", EVER },
	{ CONST_METHOD_FLAGS, "ConstMethod", "_flags", UNTIL(20) },
	{ CONST_METHOD_FLAGS, "ConstMethod", "_flags._flags", FROM(21) },
	{ CONST_METHOD_WORDS, "ConstMethod", "_constMethod_size", EVER },
	{ CONST_METHOD_CODE_SIZE, "ConstMethod", "_code_size", EVER },
	{ CONST_METHOD_NAME, "ConstMethod", "_name_index", EVER },
	{ POOL_SIZE, "ConstantPool", "", EVER },
	{ POOL_CLASS, "ConstantPool", "_pool_holder", EVER },
	{ POOL_LENGTH, "ConstantPool", "_length", EVER },
	{ SOURCE_FILE, "InstanceKlass", "_source_file_name_index", UNTIL(14) },
	{ SOURCE_FILE, "ConstantPool", "_source_file_name_index", FROM(15) },
	{ CLASS_NAME, "Klass", "_name", EVER },
	{ NAME_LENGTH, "Symbol", "_length", EVER },
	{ NAME_TEXT, "Symbol", "_body", EVER },
	/* These have moved between the two classes. From 24 an owner is a number, not an address.
	 */
	{ THREAD_MONITOR, "Thread", "_current_pending_monitor", UNTIL(23) },
	{ THREAD_MONITOR, "JavaThread", "_current_pending_monitor", UNTIL(23) },
	{ THREAD_OS, "Thread", "_osthread", EVER },
	{ THREAD_OS, "JavaThread", "_osthread", EVER },
	{ THREAD_STACK_BASE, "Thread", "_stack_base", EVER },
	{ THREAD_STACK_BASE, "JavaThread", "_stack_base", EVER },
	{ OS_THREAD_ID, "OSThread", "_thread_id", EVER },
	{ MONITOR_OWNER, "ObjectMonitor", "_owner", EVER },
};

struct table_reader {
	struct target *target;
	struct jvm *jvm;
	bool found[ARRAY_SIZE(rows)];
};

/* The symbols that give a table's address, the size of an entry and the offset of each column. */
struct table {
	enum jvm_symbol start, stride, type, name, value, address;
};

static bool note_symbol(void *data, const char *name, struct extent extent)
{
	struct jvm *jvm = data;

	for (size_t i = 0; i < SYMBOL_COUNT; i++)
		if (streq(name, symbol_names[i]))
			jvm->symbols[i] = extent.start;
	return false;
}

bool jvm_find_symbols(const struct image *image, struct jvm *jvm)
{
	if (!image_symbol(image, symbol_names[SYMBOL_FIELDS]).start)
		return false;
	image_each_symbol(image, note_symbol, jvm);
	return true;
}

static bool applies(const struct row *row, const struct jvm *jvm)
{
	return jvm->major >= row->first && jvm->major <= row->last;
}

/* `name_at` is 0 for an entry of the table of types. */
static void note_entry(struct table_reader *reader, const char *type, uint64_t name_at,
		       uint64_t value)
{
	char name[NAME_SIZE] = "";

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		if (!applies(&rows[i], reader->jvm) || !streq(rows[i].type, type))
			continue;
		if (name_at && !name[0])
			target_read_text(reader->target, name_at, name, sizeof(name));
		if (streq(rows[i].name, name)) {
			reader->jvm->at[rows[i].field] = value;
			reader->found[i] = true;
		}
	}
}

static uint64_t variable(const struct table_reader *reader, enum jvm_symbol symbol)
{
	return target_word(reader->target, reader->target->base + reader->jvm->symbols[symbol]);
}

/* The index of a column's word in an entry. A table without the column gets a word that is 0. */
static size_t column(const struct table_reader *reader, enum jvm_symbol symbol)
{
	return symbol ? MIN(variable(reader, symbol) / sizeof(uint64_t), ENTRY_WORDS_MAX)
		      : ENTRY_WORDS_MAX;
}

static void read_table(struct table_reader *reader, struct table table)
{
	size_t type = column(reader, table.type), name = column(reader, table.name);
	size_t value = column(reader, table.value), address = column(reader, table.address);
	size_t stride = MIN(variable(reader, table.stride), ENTRY_WORDS_MAX * sizeof(uint64_t));
	uint64_t entry[ENTRY_WORDS_MAX + 1] = { 0 }, type_at = 0;
	char type_name[NAME_SIZE];

	for (uint64_t at = variable(reader, table.start);
	     target_read(reader->target, at, entry, stride) && entry[type]; at += stride) {
		if (entry[type] != type_at)
			target_read_text(reader->target, entry[type], type_name, sizeof(type_name));
		type_at = entry[type];
		note_entry(reader, type_name, entry[name], entry[address] ?: entry[value]);
	}
}

bool jvm_read_tables(struct target *target, struct jvm *jvm)
{
	struct table_reader reader = { .target = target, .jvm = jvm };

	read_table(&reader,
		   (struct table){ SYMBOL_FIELDS, SYMBOL_FIELD_STRIDE, SYMBOL_FIELD_TYPE,
				   SYMBOL_FIELD_NAME, SYMBOL_FIELD_OFFSET, SYMBOL_FIELD_ADDRESS });
	read_table(&reader, (struct table){ SYMBOL_TYPES, SYMBOL_TYPE_STRIDE, SYMBOL_TYPE_NAME,
					    .value = SYMBOL_TYPE_SIZE });
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		if (applies(&rows[i], jvm) && !reader.found[i] && rows[i].field < THREAD_MONITOR)
			return false;
	return !target->failed;
}
