; Conversions of float16, which LLVM calls by these names on an x86 that has no instructions for them.

; The fields move to a float's places, and a product by 2**112 mends the exponent's bias, for subnormals too.
define float @__extendhfsf2(half %x) nounwind {
  %raw = bitcast half %x to i16
  %word = sext i16 %raw to i32
  %sign = and i32 %word, -2147483648
  %size = and i32 %word, 32767
  %moved = shl i32 %size, 13
  %small = bitcast i32 %moved to float
  %scaled = fmul float %small, 0x46F0000000000000
  %finite = bitcast float %scaled to i32
  %special = or i32 %moved, 2139095040
  %is.finite = icmp ult i32 %size, 31744
  %magnitude = select i1 %is.finite, i32 %finite, i32 %special
  %bits = or i32 %magnitude, %sign
  %y = bitcast i32 %bits to float
  ret float %y
}

; To the nearest, and a tie to the even. Beside 0.5, a float's last place is a subnormal half's, so a sum rounds those.
define half @__truncsfhf2(float %x) nounwind {
  %word = bitcast float %x to i32
  %top = lshr i32 %word, 16
  %sign = and i32 %top, 32768
  %size = and i32 %word, 2147483647
  %absolute = bitcast i32 %size to float
  %sum = fadd float %absolute, 0.5
  %subnormal = bitcast float %sum to i32  ; the low 16 bits count
  %kept = lshr i32 %size, 13
  %odd = and i32 %kept, 1
  %rebiased = add i32 %size, -939520001  ; less 112 in the exponent, and just under half of the last place more
  %rounded = add i32 %rebiased, %odd
  %normal = lshr i32 %rounded, 13
  %payload = and i32 %kept, 1023
  %nan = or i32 %payload, 32256
  %is.small = icmp ult i32 %size, 947912704  ; 2**-14
  %is.large = icmp uge i32 %size, 1199570944  ; 2**16
  %is.nan = icmp ugt i32 %size, 2139095040
  %finite = select i1 %is.small, i32 %subnormal, i32 %normal
  %number = select i1 %is.large, i32 31744, i32 %finite
  %magnitude = select i1 %is.nan, i32 %nan, i32 %number
  %bits = or i32 %magnitude, %sign
  %raw = trunc i32 %bits to i16
  %y = bitcast i16 %raw to half
  ret half %y
}
