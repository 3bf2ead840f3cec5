; Functions as codecs write them: no size, no unwind information, local labels, and no frame pointer.
section .text

global plain_kernel
plain_kernel:
	push rbx
	mov ebx, 1000000
.loop:
	dec ebx
	jnz .loop
	pop rbx
	ret

; It aligns its stack, keeps the old stack pointer there, and uses rbp for something else.
global aligned_kernel
aligned_kernel:
	push rbp
	mov rax, rsp
	and rsp, -64
	sub rsp, 192
	mov [rsp + 128], rax
	xor eax, eax
	mov ebp, 1000000
.loop:
	dec ebp
	jnz .loop
	mov rsp, [rsp + 128]
	pop rbp
	ret

; Its paths disagree on the depth of the stack, so no rows can be derived.
global tangled_kernel
tangled_kernel:
	mov ecx, 3
.push:
	push rcx
	dec ecx
	jnz .push
	mov ecx, 1000000
.loop:
	dec ecx
	jnz .loop
	mov ecx, 24
	add rsp, rcx
	ret

section .note.GNU-stack noalloc noexec nowrite progbits
