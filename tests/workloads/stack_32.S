/*
 * A 32-bit program with frame pointers and no C library, which spins for a moment. Its calls are
 * short, so that many samples fall where a frame is being made or left.
 */
	.text
	.globl _start
	.type _start, @function
_start:
	xor %ebp, %ebp
	call outer
	mov $1, %eax
	xor %ebx, %ebx
	int $0x80
	.size _start, . - _start

	.type outer, @function
outer:
	push %ebp
	mov %esp, %ebp
	mov $80000000, %esi
1:	call spin
	dec %esi
	jnz 1b
	leave
	ret
	.size outer, . - outer

	.type spin, @function
spin:
	push %ebp
	mov %esp, %ebp
	mov $3, %ecx
1:	dec %ecx
	jnz 1b
	leave
	ret
	.size spin, . - spin

	.section .note.GNU-stack, "", @progbits
