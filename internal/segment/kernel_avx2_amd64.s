//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// These are the passes of kernel_avx512_amd64.s, four keys at a time.

#define SPLAT(value, x, y) MOVQ value, BX; VMOVQ BX, x; VPBROADCASTQ x, y

// UPPER sets the low half of out to bits 32 to 63 of x × f, given each factor
// and its high half. It uses Y3.
#define UPPER(x, xHigh, f, fHigh, out) \
	VPMULUDQ f, x, out;    \
	VPSRLQ   $32, out, out; \
	VPMULUDQ fHigh, x, Y3; \
	VPADDQ   Y3, out, out; \
	VPMULUDQ f, xHigh, Y3; \
	VPADDQ   Y3, out, out

// NARROW stores the low halves of the lanes of y.
#define NARROW(y, x, to) \
	VPSHUFD $0x08, y, y; \
	VPERMQ  $0x08, y, y; \
	VMOVDQU x, to

// func locateAVX2(r *round, hashes []uint64, seed, slots, roots, buckets uint64)
TEXT ·locateAVX2(SB), NOSPLIT, $0-64
	MOVQ         r+0(FP), DI
	MOVQ         hashes_base+8(FP), SI
	MOVQ         hashes_len+16(FP), CX
	SPLAT($const_factorA, X7, Y7)
	VPSRLQ       $32, Y7, Y8
	SPLAT($const_factorB, X9, Y9)
	VPSRLQ       $32, Y9, Y10
	SPLAT($0xff, X11, Y11)
	SPLAT($1, X12, Y12)
	SPLAT(buckets+56(FP), X13, Y13)
	SPLAT(seed+32(FP), X14, Y14)
	VPXOR        Y15, Y15, Y15
	XORL         AX, AX

mix:
	VPXOR    (SI)(AX*8), Y14, Y0
	VPSRLQ   $32, Y0, Y1
	VPMULUDQ Y7, Y0, Y2                // low × low
	VPMULUDQ Y7, Y1, Y3                // high × low
	VPMULUDQ Y8, Y0, Y4                // low × high
	VPMULUDQ Y8, Y1, Y5                // high × high
	VPSRLQ   $32, Y2, Y6
	VPADDQ   Y6, Y3, Y3
	VPBLENDD $0xaa, Y15, Y3, Y6
	VPADDQ   Y6, Y4, Y4
	VPSRLQ   $32, Y3, Y3
	VPSRLQ   $32, Y4, Y6
	VPADDQ   Y3, Y5, Y5
	VPADDQ   Y6, Y5, Y5                // the product's upper word; Y4 and Y2 hold the halves of the lower
	VPXOR    Y5, Y2, Y0
	VPSRLQ   $32, Y5, Y5
	VPXOR    Y5, Y4, Y1
	UPPER(Y0, Y1, Y9, Y10, Y2)
	VPMULUDQ Y9, Y0, Y0
	VPSLLQ   $32, Y2, Y2
	VPBLENDD $0xaa, Y2, Y0, Y0         // the Key
	VMOVDQU  Y0, round_probe(DI)(AX*8)
	ADDQ     $4, AX
	CMPQ     AX, CX
	JB       mix

	SPLAT(slots+40(FP), X14, Y14)
	SPLAT(roots+48(FP), X6, Y6)
	XORL         AX, AX

next:
	VMOVDQU round_probe(DI)(AX*8), Y0
	VPSRLQ  $32, Y0, Y1

	// Route
	VPMULUDQ Y14, Y0, Y2
	VPMULUDQ Y14, Y1, Y3
	VPSRLQ   $32, Y2, Y2
	VPADDQ   Y3, Y2, Y2
	VPSRLQ   $32, Y2, Y2
	NARROW(Y2, X2, round_slot(DI)(AX*4))

	// The tag and the probe
	VPAND    Y11, Y0, Y4
	VPMAXUD  Y12, Y4, Y4
	VPMULUDQ Y6, Y0, Y2
	VPMULUDQ Y6, Y1, Y3
	VPSLLQ   $32, Y3, Y3
	VPADDQ   Y3, Y2, Y2
	VPANDN   Y2, Y11, Y2
	VPOR     Y4, Y2, Y2
	VMOVDQU  Y2, round_probe(DI)(AX*8)

	// bucketsOf
	UPPER(Y0, Y1, Y7, Y8, Y2)
	VPMULUDQ Y13, Y2, Y2
	VPSRLQ   $32, Y2, Y2 // first
	VPMULUDQ Y4, Y4, Y4
	VPMULUDQ Y9, Y4, Y5
	VPMULUDQ Y10, Y4, Y4
	VPSRLQ   $32, Y5, Y5
	VPADDQ   Y5, Y4, Y4
	VPMULUDQ Y13, Y4, Y4
	VPSRLQ   $32, Y4, Y4
	VPOR     Y12, Y4, Y4 // the offset
	VPSUBD   Y2, Y4, Y4
	VPADDD   Y13, Y4, Y5
	VPMINUD  Y5, Y4, Y4  // second
	NARROW(Y2, X2, round_first(DI)(AX*4))
	NARROW(Y4, X4, round_second(DI)(AX*4))

	ADDQ $4, AX
	CMPQ AX, CX
	JB   next
	VZEROUPPER
	RET

// DIFFER leaves in y the bits of each slot that are compared and differ from
// Y0, as in lanes.isPrefix.
#define DIFFER(y) \
	VPOR   Y10, y, Y3;  \
	VPSUBW Y3, Y15, Y4; \
	VPXOR  Y3, Y4, Y4;  \
	VPOR   Y11, Y4, Y4; \
	VPXOR  Y0, y, y;    \
	VPAND  Y4, y, y

// func matchAVX2(r *round, f *fetched, found []bool, whole uint64)
TEXT ·matchAVX2(SB), NOSPLIT, $0-48
	MOVQ           r+0(FP), DI
	MOVQ           f+8(FP), DX
	MOVQ           found_base+16(FP), SI
	MOVQ           found_len+24(FP), CX
	SPLAT($0xff, X8, Y8)
	VBROADCASTI128 ·spreadProbe(SB), Y9
	SPLAT($0x0080008000800080, X10, Y10)
	SPLAT(whole+40(FP), X11, Y11)
	VPXOR          Y15, Y15, Y15
	XORL           AX, AX

next:
	VMOVDQU   round_probe(DI)(AX*8), Y1
	VPMOVZXBQ fetched_depth(DX)(AX*1), Y0
	VPSLLVQ   Y0, Y1, Y0
	VPBLENDVB Y8, Y1, Y0, Y0                // the tag again
	VPSHUFB   Y9, Y0, Y0                    // the fingerprint in all four lanes
	VMOVDQU   fetched_a(DX)(AX*8), Y1
	VMOVDQU   fetched_b(DX)(AX*8), Y2
	DIFFER(Y1)
	DIFFER(Y2)
	VPMINUW   Y2, Y1, Y1
	VPCMPEQW  Y15, Y1, Y1                   // slots that cover their key
	VPCMPEQQ  Y15, Y1, Y1                   // keys that have none
	VMOVMSKPD Y1, BX
	IMUL3L    $0x204081, BX, BX             // bit i goes to byte i
	NOTL      BX
	ANDL      $0x01010101, BX
	MOVL      BX, (SI)(AX*1)

	ADDQ $4, AX
	CMPQ AX, CX
	JB   next
	VZEROUPPER
	RET
