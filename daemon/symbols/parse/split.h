/*
 * Split DWARF. A program built with -gsplit-dwarf has only a skeleton of each unit, with its lines
 * and addresses. The rest is in a .dwo file, or with that of all other units in a .dwp file.
 */
#pragma once

#include "daemon/symbols/parse/dwarf.h"
#include "lib/bytes.h"

/* The path of a unit's .dwo file. False if the unit has its functions itself. */
bool split_unit_path(Dwarf_Die *skeleton, char *path, size_t size);

/* Zero it and give it __cleanup(split_unit_close). */
struct split_unit {
	Dwarf_Die die;
	Dwarf_Addr base; /* What its ranges count from, where they give no base themselves. */

	struct bytes image;
	Elf *elf;
	Dwarf *dwarf;
};

/* `file` was opened with a .dwo or .dwp file as its shared one. False if that lacks the unit. */
bool split_unit_open(struct split_unit *unit, const struct dwarf_file *file, Dwarf_Die *skeleton);
void split_unit_close(struct split_unit *unit);
