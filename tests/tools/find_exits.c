/*
 * find_exits FILE: prints, for each function, its address and size and then either "refused WHY
 * ADDRESS" or its probe sites, each as ADDRESS:FLAGS. All numbers are hexadecimal.
 */
#include <fcntl.h>
#include <inttypes.h>

#include "daemon/symbols/code/exits.h"

static void print_function(const struct code_image *image, const struct symbol *function)
{
	static struct function_exits exits;
	uint64_t offset, address;
	int r;

	if (function->data || function->plt || strstr(function->name, ".cold") ||
	    !layout_offset(&image->layout, function->address, true, &offset))
		return;
	r = exits_find(image, offset, &exits);
	printf("%" PRIx64 " %" PRIx64, function->address, function->size);
	if (r < 0)
		printf(" refused %x %" PRIx64, exits.refusal, exits.address);
	for (size_t i = 0; r == 0 && i < exits.sites.count; i++)
		if (layout_address(&image->layout, exits.sites.site[i].offset, &address))
			printf(" %" PRIx64 ":%x", address, exits.sites.site[i].flags);
	putchar('\n');
}

int main(int argc, char **argv)
{
	__cleanup(elf_endp) Elf *elf = argc == 2 ? elf_from_fd(open(argv[1], O_RDONLY)) : NULL;
	__cleanup(decoder_freep) struct decoder *decoder = NULL;
	__cleanup(code_image_free) struct code_image image = { 0 };
	struct error error;
	GElf_Ehdr header;

	if (!gelf_getehdr(elf, &header) || decoder_new(header.e_machine, &decoder, &error) < 0 ||
	    code_image_read(&image, elf, NULL, decoder) < 0)
		return 1;
	vec_foreach(function, &image.functions.symbols)
		print_function(&image, function);
	return 0;
}
