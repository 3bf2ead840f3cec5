/*
 * compare_derived FILE: makes the file's unwind table with and without its .eh_frame, and compares
 * the two at every instruction that the first describes. It prints a line for each run of
 * instructions whose derived row is not right, and then the number with each verdict.
 */
#include <inttypes.h>
#include <sys/mman.h>

#include "daemon/collect/stacks/unwind_file.h"
#include "daemon/symbols/code/instruction.h"
#include "daemon/symbols/parse/fde.h"
#include "daemon/symbols/unwind/table.h"
#include "bpf/unwind/table.h"
#include "lib/file.h"

enum verdict {
	RIGHT,
	WRONG,
	MISSING,
	/* The two use different registers, which cannot be compared without running the code. */
	OTHER_REGISTER,
	/* The real row contradicts the code, as it does in some hand-written assembly. */
	REAL_IS_WRONG,
	VERDICTS
};

static const char *const words[] = { "right", "wrong", "missing", "other-register",
				     "real-is-wrong" };

struct table {
	struct unwind_page *pages;
	uint32_t count;
};

static const struct unwind_page *find_page(void *pages, __u64 key)
{
	return &((struct table *)pages)->pages[key];
}

static struct table make_table(Elf *elf)
{
	__autoclose int fd = memfd_create("table", 0);
	struct unwind_file file;
	struct table table;

	if (unwind_table_write(elf, NULL, fd) < 0 || unwind_file_open(fd, &file) < 0)
		exit(1);
	table = (struct table){ calloc(file.pages, sizeof(struct unwind_page)), file.pages };
	for (uint32_t i = 0; i < file.pages; i++)
		if (!table.pages || unwind_file_page(&file, i, &table.pages[i]) < 0)
			exit(1);
	return table;
}

static struct unwind_rule rule_at(struct table *table, uint64_t offset)
{
	struct unwind_rule rule = { 0 };

	unwind_find_rule(&(struct unwind_table){ .root = table->count - 1 }, (uint32_t)offset,
			 find_page, table, &rule);
	return rule;
}

/*
 * Compilers note a save late and a restore never, while the register and its slot are equal. At a
 * call both rules must say the same.
 */
static bool slots_differ(int8_t real, int8_t derived, bool is_call)
{
	return real != derived && real != UNWIND_SLOT_LOST && derived != UNWIND_SLOT_LOST &&
	       real != UNWIND_SLOT_SAME && (is_call || derived != UNWIND_SLOT_SAME);
}

static enum verdict judge(struct unwind_rule real, struct unwind_rule derived, bool is_call)
{
	unsigned int kind = derived.kind & UNWIND_KIND_MASK,
		     real_kind = real.kind & UNWIND_KIND_MASK;

	if (kind == UNWIND_NO_ROW ||
	    (derived.fp_slot == UNWIND_SLOT_LOST && real.fp_slot != UNWIND_SLOT_LOST &&
	     real.fp_slot != UNWIND_SLOT_SAME))
		return MISSING;
	if (kind == UNWIND_OUTERMOST || real_kind == UNWIND_OUTERMOST)
		return kind == real_kind ? RIGHT : WRONG;
	if (kind != real_kind || real.registers != derived.registers)
		return OTHER_REGISTER;
	return real.offset != derived.offset ||
			       slots_differ(real.fp_slot, derived.fp_slot, is_call) ||
			       slots_differ(real.base_slot, derived.base_slot, is_call)
		       ? WRONG
		       : RIGHT;
}

struct comparison {
	Elf *elf;
	const char *image;
	struct table real, derived;
	size_t counts[VERDICTS];
};

static void print_run(enum verdict verdict, uint64_t address, size_t length)
{
	if (verdict != RIGHT)
		printf("%s %" PRIx64 " %zu\n", words[verdict], address, length);
}

/* Whether an instruction changes the register that its row counts from. The row must then end. */
static bool outdates(const struct machine_instruction *at, struct unwind_rule rule)
{
	unsigned int kind = rule.kind & UNWIND_KIND_MASK;
	unsigned int written = at->written | (at->operation == OPERATION_PUSH) << ARCH_SP;

	return (kind == UNWIND_OFFSET || kind == UNWIND_LOAD) && written >> rule.registers & 1;
}

/* Whether a push of the frame pointer is described as one of another register. */
static bool misnames(const struct machine_instruction *at, struct unwind_rule before,
		     struct unwind_rule after)
{
	return at->operation == OPERATION_PUSH && at->reg == ARCH_FP &&
	       after.fp_slot == UNWIND_SLOT_SAME && before.base_slot != UNWIND_SLOT_SAME &&
	       after.base_slot != before.base_slot;
}

static bool have_same_cfa(struct unwind_rule a, struct unwind_rule b)
{
	return (a.kind & UNWIND_KIND_MASK) == (b.kind & UNWIND_KIND_MASK) &&
	       a.registers == b.registers && a.offset == b.offset;
}

static void compare_function(struct comparison *comparison, const struct fde *fde)
{
	struct elf_bytes code = elf_bytes_from(comparison->elf, fde->address);
	size_t size = MIN(code.size, fde->size), length = 0;
	struct machine_instruction at;
	enum verdict last = RIGHT;
	struct unwind_rule outdated = { 0 };
	bool misnamed = false;
	uint64_t start = 0;

	for (size_t into = 0; into < size; into += at.size) {
		uint64_t offset = (const char *)code.start + into - comparison->image;
		struct unwind_rule real = rule_at(&comparison->real, offset), derived;
		enum verdict verdict;

		if (!instruction_decode(NULL, ARCH_ELF_MACHINE, code.start + into, size - into,
					fde->address + into, &at)) {
			at.size = 1;
			continue;
		}
		if (at.is_padding)
			continue;
		derived = rule_at(&comparison->derived, offset);
		verdict = judge(real, derived, at.flow == FLOW_CALL);
		if (!have_same_cfa(real, outdated))
			outdated = (struct unwind_rule){ 0 };
		else if (verdict == WRONG || verdict == OTHER_REGISTER)
			verdict = REAL_IS_WRONG;
		if (misnamed && verdict == WRONG && have_same_cfa(real, derived))
			verdict = REAL_IS_WRONG;
		misnamed |= misnames(&at, real, rule_at(&comparison->real, offset + at.size));
		if (outdates(&at, real))
			outdated = real;
		comparison->counts[verdict]++;
		if (verdict != last) {
			print_run(last, start, length);
			last = verdict, start = at.address, length = 0;
		}
		length++;
	}
	print_run(last, start, length);
}

int main(int argc, char **argv)
{
	struct comparison comparison = { 0 };
	char *image, *hidden;
	struct cfi_section section;
	struct fde fde;
	size_t size;

	if (argc != 2 || file_read(argv[1], GIB, &image, &size) < 0 ||
	    file_read(argv[1], GIB, &hidden, &size) < 0)
		return 2;
	elf_version(EV_CURRENT);
	comparison.image = image;
	comparison.elf = elf_memory(image, size);
	section = cfi_find_eh_frame(comparison.elf);
	if (!section.bytes.size)
		return 1;
	memset(hidden + ((const char *)section.bytes.start - image), 0, section.bytes.size);
	comparison.real = make_table(comparison.elf);
	comparison.derived = make_table(elf_memory(hidden, size));
	for (uint64_t at = 0; fde_next(&section, &at, &fde);)
		compare_function(&comparison, &fde);
	for (size_t i = 0; i < VERDICTS; i++)
		printf("total %s %zu\n", words[i], comparison.counts[i]);
	fflush(stdout);
	_exit(0);
}
