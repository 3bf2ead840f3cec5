/* libdw splits a section into entries. It leaves their encoded addresses to the caller. */
#include "daemon/symbols/parse/fde.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_number(cursor, 8);
	case DW_EH_PE_udata4:
		return cursor_number(cursor, 4);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)cursor_number(cursor, 4);
	case DW_EH_PE_udata2:
		return cursor_number(cursor, 2);
	case DW_EH_PE_sdata2:
		return (uint64_t)(int16_t)cursor_number(cursor, 2);
	case DW_EH_PE_uleb128:
		return cursor_uleb(cursor);
	case DW_EH_PE_sleb128:
		return cursor_sleb(cursor);
	default:
		cursor->failed = true;
		return 0;
	}
}

static uint64_t read_address(const struct elf_bytes *bytes, struct cursor *cursor, uint8_t encoding)
{
	uint64_t here = bytes->address + (uint64_t)(cursor->at - bytes->start);
	uint64_t value = read_encoded(cursor, encoding);

	if ((encoding & 0xf0) == DW_EH_PE_pcrel)
		return here + value;
	cursor->failed |= (encoding & 0xf0) != DW_EH_PE_absptr;
	return value;
}

/* 0 on success. On failure *ret_next is still set, if the entry's length could be read. */
static int read_entry(const struct cfi_section *section, uint64_t offset, Dwarf_Off *ret_next,
		      Dwarf_CFI_Entry *ret)
{
	Elf_Data data = { .d_buf = (void *)section->bytes.start, .d_size = section->bytes.size };

	*ret_next = UINT64_MAX;
	if (offset >= data.d_size)
		return -1;
	return dwarf_next_cfi((const uint8_t *)elf_getident(section->elf, NULL), &data,
			      section->is_eh_frame, offset, ret_next, ret);
}

static bool read_fde(const struct cfi_section *section, const Dwarf_FDE *raw, struct fde *ret)
{
	uint8_t encoding = DW_EH_PE_absptr;
	Dwarf_CFI_Entry entry;
	const Dwarf_CIE *cie = &entry.cie;
	struct cursor data = { 0 };
	Dwarf_Off next;
	bool has_data;

	if (read_entry(section, raw->CIE_pointer, &next, &entry) != 0 || !dwarf_cfi_cie_p(&entry))
		return false;
	*ret = (struct fde){
		.code_factor = cie->code_alignment_factor,
		.data_factor = (uint64_t)cie->data_alignment_factor,
		.return_column = cie->return_address_register,
		.common_code = { cie->initial_instructions, .end = cie->initial_instructions_end },
		.code = { raw->start, .end = raw->end },
	};
	has_data = cie->augmentation[0] == 'z';
	if (has_data)
		data = (struct cursor){ cie->augmentation_data, .end = cie->initial_instructions };
	for (const char *letter = cie->augmentation + has_data; *letter && has_data; letter++) {
		if (*letter == 'R')
			encoding = cursor_byte(&data);
		else if (*letter == 'P')
			read_encoded(&data, cursor_byte(&data));
		else if (*letter == 'L')
			cursor_byte(&data);
		else if (*letter == 'S')
			ret->is_signal = true;
		else
			break;
	}
	ret->address = read_address(&section->bytes, &ret->code, encoding);
	ret->size = read_encoded(&ret->code, encoding);
	if (has_data)
		cursor_take(&ret->code, cursor_uleb(&ret->code));
	return (has_data || !cie->augmentation[0]) && !data.failed && !ret->code.failed &&
	       ret->common_code.at <= ret->common_code.end;
}

bool fde_next(const struct cfi_section *section, uint64_t *offset, struct fde *ret)
{
	while (*offset < section->bytes.size) {
		uint64_t at = *offset;
		Dwarf_CFI_Entry entry;

		if (read_entry(section, at, offset, &entry) == 0 && !dwarf_cfi_cie_p(&entry) &&
		    read_fde(section, &entry.fde, ret)) {
			ret->offset = at;
			return true;
		}
		if (*offset <= at)
			break;
	}
	return false;
}

struct cfi_section cfi_find_eh_frame(Elf *elf)
{
	struct cfi_section found = { elf, elf_section_bytes(elf, ".eh_frame"), true };
	GElf_Phdr header;

	/* Exceptions are unwound by this header, which starts with the section's address. */
	for (int i = 0; elf && !found.bytes.size && gelf_getphdr(elf, i, &header); i++) {
		struct elf_bytes index;
		struct cursor cursor;
		uint64_t address;

		if (header.p_type != PT_GNU_EH_FRAME)
			continue;
		index = elf_bytes_from(elf, header.p_vaddr);
		cursor = cursor_at(&index, 4);
		address = read_address(&index, &cursor, (uint8_t)number_at(&index, 1, 1));
		if (!cursor.failed)
			found.bytes = elf_bytes_from(elf, address);
	}
	return found;
}
