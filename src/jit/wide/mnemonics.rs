//! The vector instructions that leaves use, under their x86 mnemonics, with `iced-x86`'s code for each encoding.

use iced_x86::Code::{self, *};

#[derive(Clone, Copy)]
pub(super) struct Mnemonic {
    /// On 256 bits, in the first 16 registers. It is the shortest, and AVX2's only one.
    pub vex: Code,
    /// AVX-512's, on 256 and on 512 bits.
    pub evex_ymm: Code,
    pub evex_zmm: Code,
}

macro_rules! mnemonics {
    ($($name:ident: $vex:ident $evex_ymm:ident $evex_zmm:ident)*) => {
        $(pub(super) const $name: Mnemonic = Mnemonic { vex: $vex, evex_ymm: $evex_ymm, evex_zmm: $evex_zmm };)*
    };
}

mnemonics! {
    // Arithmetic.
    ADDPS: VEX_Vaddps_ymm_ymm_ymmm256 EVEX_Vaddps_ymm_k1z_ymm_ymmm256b32 EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er
    ADDPD: VEX_Vaddpd_ymm_ymm_ymmm256 EVEX_Vaddpd_ymm_k1z_ymm_ymmm256b64 EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er
    SUBPS: VEX_Vsubps_ymm_ymm_ymmm256 EVEX_Vsubps_ymm_k1z_ymm_ymmm256b32 EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er
    SUBPD: VEX_Vsubpd_ymm_ymm_ymmm256 EVEX_Vsubpd_ymm_k1z_ymm_ymmm256b64 EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er
    MULPS: VEX_Vmulps_ymm_ymm_ymmm256 EVEX_Vmulps_ymm_k1z_ymm_ymmm256b32 EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er
    MULPD: VEX_Vmulpd_ymm_ymm_ymmm256 EVEX_Vmulpd_ymm_k1z_ymm_ymmm256b64 EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er
    DIVPS: VEX_Vdivps_ymm_ymm_ymmm256 EVEX_Vdivps_ymm_k1z_ymm_ymmm256b32 EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er
    DIVPD: VEX_Vdivpd_ymm_ymm_ymmm256 EVEX_Vdivpd_ymm_k1z_ymm_ymmm256b64 EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er
    SQRTPS: VEX_Vsqrtps_ymm_ymmm256 EVEX_Vsqrtps_ymm_k1z_ymmm256b32 EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er
    SQRTPD: VEX_Vsqrtpd_ymm_ymmm256 EVEX_Vsqrtpd_ymm_k1z_ymmm256b64 EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er
    MINPS: VEX_Vminps_ymm_ymm_ymmm256 EVEX_Vminps_ymm_k1z_ymm_ymmm256b32 EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae
    MINPD: VEX_Vminpd_ymm_ymm_ymmm256 EVEX_Vminpd_ymm_k1z_ymm_ymmm256b64 EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae
    MAXPS: VEX_Vmaxps_ymm_ymm_ymmm256 EVEX_Vmaxps_ymm_k1z_ymm_ymmm256b32 EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae
    MAXPD: VEX_Vmaxpd_ymm_ymm_ymmm256 EVEX_Vmaxpd_ymm_k1z_ymm_ymmm256b64 EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae
    ROUNDPS: VEX_Vroundps_ymm_ymmm256_imm8 EVEX_Vrndscaleps_ymm_k1z_ymmm256b32_imm8 EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae
    ROUNDPD: VEX_Vroundpd_ymm_ymmm256_imm8 EVEX_Vrndscalepd_ymm_k1z_ymmm256b64_imm8 EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae
    PADDD: VEX_Vpaddd_ymm_ymm_ymmm256 EVEX_Vpaddd_ymm_k1z_ymm_ymmm256b32 EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32
    PADDQ: VEX_Vpaddq_ymm_ymm_ymmm256 EVEX_Vpaddq_ymm_k1z_ymm_ymmm256b64 EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64
    PSUBD: VEX_Vpsubd_ymm_ymm_ymmm256 EVEX_Vpsubd_ymm_k1z_ymm_ymmm256b32 EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32
    PSUBQ: VEX_Vpsubq_ymm_ymm_ymmm256 EVEX_Vpsubq_ymm_k1z_ymm_ymmm256b64 EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64
    PMULLD: VEX_Vpmulld_ymm_ymm_ymmm256 EVEX_Vpmulld_ymm_k1z_ymm_ymmm256b32 EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32
    ANDPS: VEX_Vandps_ymm_ymm_ymmm256 EVEX_Vandps_ymm_k1z_ymm_ymmm256b32 EVEX_Vandps_zmm_k1z_zmm_zmmm512b32
    ANDNPS: VEX_Vandnps_ymm_ymm_ymmm256 EVEX_Vandnps_ymm_k1z_ymm_ymmm256b32 EVEX_Vandnps_zmm_k1z_zmm_zmmm512b32
    ORPS: VEX_Vorps_ymm_ymm_ymmm256 EVEX_Vorps_ymm_k1z_ymm_ymmm256b32 EVEX_Vorps_zmm_k1z_zmm_zmmm512b32
    XORPS: VEX_Vxorps_ymm_ymm_ymmm256 EVEX_Vxorps_ymm_k1z_ymm_ymmm256b32 EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32
    PSLLD: VEX_Vpslld_ymm_ymm_imm8 EVEX_Vpslld_ymm_k1z_ymmm256b32_imm8 EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8
    PSLLQ: VEX_Vpsllq_ymm_ymm_imm8 EVEX_Vpsllq_ymm_k1z_ymmm256b64_imm8 EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8
    PSRLD: VEX_Vpsrld_ymm_ymm_imm8 EVEX_Vpsrld_ymm_k1z_ymmm256b32_imm8 EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8
    PSRLQ: VEX_Vpsrlq_ymm_ymm_imm8 EVEX_Vpsrlq_ymm_k1z_ymmm256b64_imm8 EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8

    // Fused multiply-add.
    FMADD231PS: VEX_Vfmadd231ps_ymm_ymm_ymmm256 EVEX_Vfmadd231ps_ymm_k1z_ymm_ymmm256b32 EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er
    FMADD213PS: VEX_Vfmadd213ps_ymm_ymm_ymmm256 EVEX_Vfmadd213ps_ymm_k1z_ymm_ymmm256b32 EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er
    FMADD132PS: VEX_Vfmadd132ps_ymm_ymm_ymmm256 EVEX_Vfmadd132ps_ymm_k1z_ymm_ymmm256b32 EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er
    FMADD231PD: VEX_Vfmadd231pd_ymm_ymm_ymmm256 EVEX_Vfmadd231pd_ymm_k1z_ymm_ymmm256b64 EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er
    FMADD213PD: VEX_Vfmadd213pd_ymm_ymm_ymmm256 EVEX_Vfmadd213pd_ymm_k1z_ymm_ymmm256b64 EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er
    FMADD132PD: VEX_Vfmadd132pd_ymm_ymm_ymmm256 EVEX_Vfmadd132pd_ymm_k1z_ymm_ymmm256b64 EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er
    FMSUB231PS: VEX_Vfmsub231ps_ymm_ymm_ymmm256 EVEX_Vfmsub231ps_ymm_k1z_ymm_ymmm256b32 EVEX_Vfmsub231ps_zmm_k1z_zmm_zmmm512b32_er
    FMSUB213PS: VEX_Vfmsub213ps_ymm_ymm_ymmm256 EVEX_Vfmsub213ps_ymm_k1z_ymm_ymmm256b32 EVEX_Vfmsub213ps_zmm_k1z_zmm_zmmm512b32_er
    FMSUB132PS: VEX_Vfmsub132ps_ymm_ymm_ymmm256 EVEX_Vfmsub132ps_ymm_k1z_ymm_ymmm256b32 EVEX_Vfmsub132ps_zmm_k1z_zmm_zmmm512b32_er
    FMSUB231PD: VEX_Vfmsub231pd_ymm_ymm_ymmm256 EVEX_Vfmsub231pd_ymm_k1z_ymm_ymmm256b64 EVEX_Vfmsub231pd_zmm_k1z_zmm_zmmm512b64_er
    FMSUB213PD: VEX_Vfmsub213pd_ymm_ymm_ymmm256 EVEX_Vfmsub213pd_ymm_k1z_ymm_ymmm256b64 EVEX_Vfmsub213pd_zmm_k1z_zmm_zmmm512b64_er
    FMSUB132PD: VEX_Vfmsub132pd_ymm_ymm_ymmm256 EVEX_Vfmsub132pd_ymm_k1z_ymm_ymmm256b64 EVEX_Vfmsub132pd_zmm_k1z_zmm_zmmm512b64_er
    FNMADD231PS: VEX_Vfnmadd231ps_ymm_ymm_ymmm256 EVEX_Vfnmadd231ps_ymm_k1z_ymm_ymmm256b32 EVEX_Vfnmadd231ps_zmm_k1z_zmm_zmmm512b32_er
    FNMADD213PS: VEX_Vfnmadd213ps_ymm_ymm_ymmm256 EVEX_Vfnmadd213ps_ymm_k1z_ymm_ymmm256b32 EVEX_Vfnmadd213ps_zmm_k1z_zmm_zmmm512b32_er
    FNMADD132PS: VEX_Vfnmadd132ps_ymm_ymm_ymmm256 EVEX_Vfnmadd132ps_ymm_k1z_ymm_ymmm256b32 EVEX_Vfnmadd132ps_zmm_k1z_zmm_zmmm512b32_er
    FNMADD231PD: VEX_Vfnmadd231pd_ymm_ymm_ymmm256 EVEX_Vfnmadd231pd_ymm_k1z_ymm_ymmm256b64 EVEX_Vfnmadd231pd_zmm_k1z_zmm_zmmm512b64_er
    FNMADD213PD: VEX_Vfnmadd213pd_ymm_ymm_ymmm256 EVEX_Vfnmadd213pd_ymm_k1z_ymm_ymmm256b64 EVEX_Vfnmadd213pd_zmm_k1z_zmm_zmmm512b64_er
    FNMADD132PD: VEX_Vfnmadd132pd_ymm_ymm_ymmm256 EVEX_Vfnmadd132pd_ymm_k1z_ymm_ymmm256b64 EVEX_Vfnmadd132pd_zmm_k1z_zmm_zmmm512b64_er
    FNMSUB231PS: VEX_Vfnmsub231ps_ymm_ymm_ymmm256 EVEX_Vfnmsub231ps_ymm_k1z_ymm_ymmm256b32 EVEX_Vfnmsub231ps_zmm_k1z_zmm_zmmm512b32_er
    FNMSUB213PS: VEX_Vfnmsub213ps_ymm_ymm_ymmm256 EVEX_Vfnmsub213ps_ymm_k1z_ymm_ymmm256b32 EVEX_Vfnmsub213ps_zmm_k1z_zmm_zmmm512b32_er
    FNMSUB132PS: VEX_Vfnmsub132ps_ymm_ymm_ymmm256 EVEX_Vfnmsub132ps_ymm_k1z_ymm_ymmm256b32 EVEX_Vfnmsub132ps_zmm_k1z_zmm_zmmm512b32_er
    FNMSUB231PD: VEX_Vfnmsub231pd_ymm_ymm_ymmm256 EVEX_Vfnmsub231pd_ymm_k1z_ymm_ymmm256b64 EVEX_Vfnmsub231pd_zmm_k1z_zmm_zmmm512b64_er
    FNMSUB213PD: VEX_Vfnmsub213pd_ymm_ymm_ymmm256 EVEX_Vfnmsub213pd_ymm_k1z_ymm_ymmm256b64 EVEX_Vfnmsub213pd_zmm_k1z_zmm_zmmm512b64_er
    FNMSUB132PD: VEX_Vfnmsub132pd_ymm_ymm_ymmm256 EVEX_Vfnmsub132pd_ymm_k1z_ymm_ymmm256b64 EVEX_Vfnmsub132pd_zmm_k1z_zmm_zmmm512b64_er

    // Comparisons. Those of AVX-512 write a mask register.
    CMPPS: VEX_Vcmpps_ymm_ymm_ymmm256_imm8 EVEX_Vcmpps_kr_k1_ymm_ymmm256b32_imm8 EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae
    CMPPD: VEX_Vcmppd_ymm_ymm_ymmm256_imm8 EVEX_Vcmppd_kr_k1_ymm_ymmm256b64_imm8 EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae
    PCMPEQD: VEX_Vpcmpeqd_ymm_ymm_ymmm256 EVEX_Vpcmpeqd_kr_k1_ymm_ymmm256b32 EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32
    PCMPEQQ: VEX_Vpcmpeqq_ymm_ymm_ymmm256 EVEX_Vpcmpeqq_kr_k1_ymm_ymmm256b64 EVEX_Vpcmpeqq_kr_k1_zmm_zmmm512b64
    PCMPGTD: VEX_Vpcmpgtd_ymm_ymm_ymmm256 EVEX_Vpcmpgtd_kr_k1_ymm_ymmm256b32 EVEX_Vpcmpgtd_kr_k1_zmm_zmmm512b32
    PCMPGTQ: VEX_Vpcmpgtq_ymm_ymm_ymmm256 EVEX_Vpcmpgtq_kr_k1_ymm_ymmm256b64 EVEX_Vpcmpgtq_kr_k1_zmm_zmmm512b64

    // Conversions and shuffles.
    CVTDQ2PS: VEX_Vcvtdq2ps_ymm_ymmm256 EVEX_Vcvtdq2ps_ymm_k1z_ymmm256b32 EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er
    CVTDQ2PD: VEX_Vcvtdq2pd_ymm_xmmm128 EVEX_Vcvtdq2pd_ymm_k1z_xmmm128b32 EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er
    CVTPS2PD: VEX_Vcvtps2pd_ymm_xmmm128 EVEX_Vcvtps2pd_ymm_k1z_xmmm128b32 EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae
    PMOVSXDQ: VEX_Vpmovsxdq_ymm_xmmm128 EVEX_Vpmovsxdq_ymm_k1z_xmmm128 EVEX_Vpmovsxdq_zmm_k1z_ymmm256
    CVTPD2PS: VEX_Vcvtpd2ps_xmm_ymmm256 EVEX_Vcvtpd2ps_xmm_k1z_ymmm256b64 EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er
    EXTRACT_HALF: VEX_Vextractf128_xmmm128_ymm_imm8 EVEX_Vextractf32x4_xmmm128_k1z_ymm_imm8 EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8
    INSERT_HALF: VEX_Vinsertf128_ymm_ymm_xmmm128_imm8 EVEX_Vinsertf32x4_ymm_k1z_ymm_xmmm128_imm8 EVEX_Vinsertf64x4_zmm_k1z_zmm_ymmm256_imm8
    SHUFPS: VEX_Vshufps_ymm_ymm_ymmm256_imm8 EVEX_Vshufps_ymm_k1z_ymm_ymmm256b32_imm8 EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8
    PERMPD: VEX_Vpermpd_ymm_ymmm256_imm8 EVEX_Vpermpd_ymm_k1z_ymmm256b64_imm8 EVEX_Vpermpd_zmm_k1z_zmmm512b64_imm8
    PERMILPS: VEX_Vpermilps_ymm_ymmm256_imm8 EVEX_Vpermilps_ymm_k1z_ymmm256b32_imm8 EVEX_Vpermilps_zmm_k1z_zmmm512b32_imm8

    // Loads and stores.
    MOVUPS_LOAD: VEX_Vmovups_ymm_ymmm256 EVEX_Vmovups_ymm_k1z_ymmm256 EVEX_Vmovups_zmm_k1z_zmmm512
    MOVUPS_STORE: VEX_Vmovups_ymmm256_ymm EVEX_Vmovups_ymmm256_k1z_ymm EVEX_Vmovups_zmmm512_k1z_zmm
    BROADCASTSS: VEX_Vbroadcastss_ymm_m32 EVEX_Vbroadcastss_ymm_k1z_xmmm32 EVEX_Vbroadcastss_zmm_k1z_xmmm32
    BROADCASTSD: VEX_Vbroadcastsd_ymm_m64 EVEX_Vbroadcastsd_ymm_k1z_xmmm64 EVEX_Vbroadcastsd_zmm_k1z_xmmm64
    MOVSS_STORE: VEX_Vmovss_m32_xmm EVEX_Vmovss_m32_k1_xmm INVALID
    MOVSD_STORE: VEX_Vmovsd_m64_xmm EVEX_Vmovsd_m64_k1_xmm INVALID
    PREFETCHT1: Prefetcht1_m8 INVALID INVALID

    // AVX2 alone.
    BLENDPS: VEX_Vblendps_ymm_ymm_ymmm256_imm8 INVALID INVALID
    BLENDVPS: VEX_Vblendvps_ymm_ymm_ymmm256_ymm INVALID INVALID
    MASKMOVPS_LOAD: VEX_Vmaskmovps_ymm_ymm_m256 INVALID INVALID
    MASKMOVPS_STORE: VEX_Vmaskmovps_m256_ymm_ymm INVALID INVALID
    TESTPS: VEX_Vtestps_ymm_ymmm256 INVALID INVALID

    // AVX-512 alone.
    PTERNLOGD: INVALID EVEX_Vpternlogd_ymm_k1z_ymm_ymmm256b32_imm8 EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8
    PMOVQD: INVALID EVEX_Vpmovqd_xmmm128_k1z_ymm EVEX_Vpmovqd_ymmm256_k1z_zmm
    PMOVD2M: INVALID EVEX_Vpmovd2m_kr_ymm EVEX_Vpmovd2m_kr_zmm
    PMOVM2D: INVALID EVEX_Vpmovm2d_ymm_kr EVEX_Vpmovm2d_zmm_kr
    PMOVM2Q: INVALID EVEX_Vpmovm2q_ymm_kr EVEX_Vpmovm2q_zmm_kr
}
