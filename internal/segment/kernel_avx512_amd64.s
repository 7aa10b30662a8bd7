//go:build !purego

#include "go_asm.h"
#include "textflag.h"

#define SPLAT(value, z) MOVQ value, BX; VPBROADCASTQ BX, z

// VPMULUDQ multiplies the low halves of its lanes, whatever the high halves hold.

// func locateAVX512(r *round, hashes []uint64, seed, slots, roots, buckets uint64)
TEXT ·locateAVX512(SB), NOSPLIT, $0-64
	MOVQ         r+0(FP), DI
	MOVQ         hashes_base+8(FP), SI
	MOVQ         hashes_len+16(FP), CX
	SPLAT(seed+32(FP), Z16)
	SPLAT(slots+40(FP), Z17)
	SPLAT(roots+48(FP), Z18)
	SPLAT(buckets+56(FP), Z19)
	SPLAT($const_factorA, Z20)
	VPSRLQ       $32, Z20, Z21
	SPLAT($const_factorB, Z22)
	SPLAT($0xffffffff, Z23)
	SPLAT($0xff, Z24)
	SPLAT($1, Z25)
	XORL         AX, AX

next:
	// Mix. The 128-bit product is the sum of four products of halves.
	VPXORQ     (SI)(AX*8), Z16, Z0
	VPSRLQ     $32, Z0, Z1
	VPMULUDQ   Z20, Z0, Z2         // low × low
	VPMULUDQ   Z20, Z1, Z3         // high × low
	VPMULUDQ   Z21, Z0, Z4         // low × high
	VPMULUDQ   Z21, Z1, Z5         // high × high
	VPSRLQ     $32, Z2, Z6
	VPADDQ     Z6, Z3, Z3
	VPANDQ     Z23, Z3, Z6
	VPADDQ     Z6, Z4, Z4
	VPSRLQ     $32, Z3, Z3
	VPSRLQ     $32, Z4, Z6
	VPADDQ     Z3, Z5, Z5
	VPADDQ     Z6, Z5, Z5          // the product's upper word
	VPSLLQ     $32, Z4, Z4
	VPTERNLOGQ $0xf8, Z23, Z2, Z4  // its lower word: Z4 | Z2&Z23
	VPXORQ     Z5, Z4, Z0
	VPMULLQ    Z22, Z0, Z0         // the Key

	// Route
	VPSRLQ   $32, Z0, Z1
	VPMULUDQ Z17, Z0, Z2
	VPMULUDQ Z17, Z1, Z1
	VPSRLQ   $32, Z2, Z2
	VPADDQ   Z2, Z1, Z1
	VPSRLQ   $32, Z1, Z1
	VPMOVQD  Z1, Y1
	VMOVDQU  Y1, round_slot(DI)(AX*4)

	// The tag and the probe
	VPANDQ     Z24, Z0, Z1
	VPMAXUD    Z25, Z1, Z1
	VPMULLQ    Z18, Z0, Z2
	VPTERNLOGQ $0xd8, Z24, Z1, Z2        // Z1 where Z24 is set, and Z2 elsewhere
	VMOVDQU64  Z2, round_probe(DI)(AX*8)

	// bucketsOf
	VPMULLQ  Z20, Z0, Z0
	VPSRLQ   $32, Z0, Z0
	VPMULUDQ Z19, Z0, Z0
	VPSRLQ   $32, Z0, Z0                // first
	VPMULUDQ Z1, Z1, Z1
	VPMULLQ  Z22, Z1, Z1
	VPSRLQ   $32, Z1, Z1
	VPMULUDQ Z19, Z1, Z1
	VPSRLQ   $32, Z1, Z1
	VPORQ    Z25, Z1, Z1                // the offset
	VPSUBD   Z0, Z1, Z1
	VPADDD   Z19, Z1, Z2
	VPMINUD  Z2, Z1, Z1                 // second
	VPMOVQD  Z0, Y0
	VPMOVQD  Z1, Y1
	VMOVDQU  Y0, round_first(DI)(AX*4)
	VMOVDQU  Y1, round_second(DI)(AX*4)

	ADDQ $8, AX
	CMPQ AX, CX
	JB   next
	VZEROUPPER
	RET

// DIFFER leaves in z the bits of each slot that are compared and differ from
// Z0, as in lanes.isPrefix.
#define DIFFER(z) \
	VPORQ      Z18, z, Z3;        \
	VPSUBW     Z3, Z19, Z4;       \
	VPTERNLOGQ $0xbe, Z20, Z3, Z4; /* Z4^Z3 | Z20 */ \
	VPTERNLOGQ $0x28, Z4, Z0, z    /* (z^Z0) & Z4 */

// func matchAVX512(r *round, f *fetched, found []bool, whole uint64)
TEXT ·matchAVX512(SB), NOSPLIT, $0-48
	MOVQ            r+0(FP), DI
	MOVQ            f+8(FP), DX
	MOVQ            found_base+16(FP), SI
	MOVQ            found_len+24(FP), CX
	SPLAT($0xff, Z16)
	VBROADCASTI32X4 ·spreadProbe(SB), Z17
	SPLAT($0x0080008000800080, Z18)
	VPXORQ          Z19, Z19, Z19
	SPLAT(whole+40(FP), Z20)
	SPLAT($0x0101010101010101, X21)
	XORL            AX, AX

next:
	VMOVDQU64  round_probe(DI)(AX*8), Z1
	VPMOVZXBQ  fetched_depth(DX)(AX*1), Z0
	VPSLLVQ    Z0, Z1, Z0
	VPTERNLOGQ $0xd8, Z16, Z1, Z0            // the tag again
	VPSHUFB    Z17, Z0, Z0                   // the fingerprint in all four lanes
	VMOVDQU64  fetched_a(DX)(AX*8), Z1
	VMOVDQU64  fetched_b(DX)(AX*8), Z2
	DIFFER(Z1)
	DIFFER(Z2)
	VPMINUW    Z2, Z1, Z1
	VPTESTNMW  Z1, Z1, K1                    // slots that cover their key
	VPMOVM2W   K1, Z1
	VPTESTMQ   Z1, Z1, K1                    // keys that have one
	VMOVDQU8.Z X21, K1, X1
	VMOVQ      X1, (SI)(AX*1)

	ADDQ $8, AX
	CMPQ AX, CX
	JB   next
	VZEROUPPER
	RET
