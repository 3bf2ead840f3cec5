/* Any ELF file's DWARF gives lines and inlined calls, or fails, without a crash. */
#include "daemon/symbols/parse/lines.h"

#define QUESTIONS 256

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__cleanup(elf_endp) Elf *elf =
		elf_version(EV_CURRENT) ? elf_memory((char *)data, size) : NULL;
	struct lines_source source = { FROM_FILE_START, .code = elf, .dwarf = elf };
	__cleanup(records_free) struct records questions = { 0 };
	__cleanup(bytes_free) struct bytes answers = { 0 };

	if (elf_kind(elf) != ELF_K_ELF)
		return 0;
	for (uint32_t i = 0; i < QUESTIONS; i++)
		if (vec_push(&questions.list,
			     (struct record){ i, .offset = i * 4ULL, .name = "" }) < 0)
			return 0;
	lines_answer(&source, &questions, &answers);
	lines_answer_inlined(&source, &questions, &answers);
	source.shared = elf; /* A seed has a program's sections and those of its .dwp file. */
	lines_answer_split(&source, NULL, &questions, &answers);
	return 0;
}
