package torch

var (
	opAdd        = op("add.Tensor")
	opSub        = op("sub.Tensor")
	opMul        = op("mul.Tensor")
	opDiv        = op("div.Tensor")
	opPow        = op("pow.Tensor_Tensor")
	opAtan2      = op("atan2")
	opAddScaled  = op("add.Tensor")
	opMulScalar  = op("mul.Scalar")
	opRSubScalar = op("rsub.Scalar")
	opClampMin   = op("clamp_min")
	opNeg        = op("neg")
	opExp        = op("exp")
	opLog        = op("log")
	opLog1p      = op("log1p")
	opErf        = op("erf")
	opErfc       = op("erfc")
	opSqrt       = op("sqrt")
	opSin        = op("sin")
	opCos        = op("cos")
	opTanh       = op("tanh")
	opAbs        = op("abs")
	opSigmoid    = op("sigmoid")
	opSoftplus   = op("softplus")
	opSiLU       = op("silu")
	opReLU       = op("relu")
	opFloor      = op("floor")
	opSign       = op("sign")
	opIsFinite   = op("isfinite")
	opLess       = op("lt.Tensor")
	opLessEqual  = op("le.Tensor")
	opEqual      = op("eq.Tensor")
	opNotZero    = op("ne.Scalar")
	opWhere      = op("where.self")
	opCopyFrom   = op("copy_")
	opFill       = op("fill_.Scalar")
)

// Add returns t + b. Like every operator on two tensors, it broadcasts.
func (t Tensor) Add(b Tensor) Tensor { return t.call(opAdd).tensor(b).one() }

// Sub returns t - b.
func (t Tensor) Sub(b Tensor) Tensor { return t.call(opSub).tensor(b).one() }

// Mul returns t * b.
func (t Tensor) Mul(b Tensor) Tensor { return t.call(opMul).tensor(b).one() }

// Div returns t / b.
func (t Tensor) Div(b Tensor) Tensor { return t.call(opDiv).tensor(b).one() }

// Pow returns t to the power b.
func (t Tensor) Pow(b Tensor) Tensor { return t.call(opPow).tensor(b).one() }

// Atan2 returns the angle of the point (b, t).
func (t Tensor) Atan2(b Tensor) Tensor { return t.call(opAtan2).tensor(b).one() }

// AddScaled returns t + alpha * b.
func (t Tensor) AddScaled(b Tensor, alpha float64) Tensor {
	return t.call(opAddScaled).tensor(b).scalar(alpha).one()
}

// MulScalar returns t * v.
func (t Tensor) MulScalar(v float64) Tensor { return t.call(opMulScalar).scalar(v).one() }

// RSubScalar returns v - t.
func (t Tensor) RSubScalar(v float64) Tensor { return t.call(opRSubScalar).scalar(v).one() }

// ClampMin returns the larger of t and v.
func (t Tensor) ClampMin(v float64) Tensor { return t.call(opClampMin).scalar(v).one() }

// Neg returns -t.
func (t Tensor) Neg() Tensor { return t.call(opNeg).one() }

// Exp returns e to the power t.
func (t Tensor) Exp() Tensor { return t.call(opExp).one() }

// Log returns the natural logarithm.
func (t Tensor) Log() Tensor { return t.call(opLog).one() }

// Log1p returns log(1 + t), accurately also for a small t.
func (t Tensor) Log1p() Tensor { return t.call(opLog1p).one() }

// Erf returns the error function.
func (t Tensor) Erf() Tensor { return t.call(opErf).one() }

// Erfc returns 1 - erf(t), accurately also for a large t.
func (t Tensor) Erfc() Tensor { return t.call(opErfc).one() }

// Sqrt returns the square root.
func (t Tensor) Sqrt() Tensor { return t.call(opSqrt).one() }

// Sin returns the sine.
func (t Tensor) Sin() Tensor { return t.call(opSin).one() }

// Cos returns the cosine.
func (t Tensor) Cos() Tensor { return t.call(opCos).one() }

// Tanh returns the hyperbolic tangent.
func (t Tensor) Tanh() Tensor { return t.call(opTanh).one() }

// Abs returns the absolute value.
func (t Tensor) Abs() Tensor { return t.call(opAbs).one() }

// Sigmoid returns 1 / (1 + exp(-t)).
func (t Tensor) Sigmoid() Tensor { return t.call(opSigmoid).one() }

// Softplus returns log(1 + exp(t)), taken to be t above 20.
func (t Tensor) Softplus() Tensor { return t.call(opSoftplus).one() }

// SiLU returns t * sigmoid(t).
func (t Tensor) SiLU() Tensor { return t.call(opSiLU).one() }

// ReLU returns max(t, 0).
func (t Tensor) ReLU() Tensor { return t.call(opReLU).one() }

// Floor rounds down.
func (t Tensor) Floor() Tensor { return t.call(opFloor).one() }

// Sign returns -1, 0 or 1.
func (t Tensor) Sign() Tensor { return t.call(opSign).one() }

// IsFinite returns, as Bool, where t is neither infinite nor NaN.
func (t Tensor) IsFinite() Tensor { return t.call(opIsFinite).one() }

// Less returns t < b, as Bool.
func (t Tensor) Less(b Tensor) Tensor { return t.call(opLess).tensor(b).one() }

// LessEqual returns t <= b, as Bool.
func (t Tensor) LessEqual(b Tensor) Tensor { return t.call(opLessEqual).tensor(b).one() }

// Equal returns t == b, as Bool.
func (t Tensor) Equal(b Tensor) Tensor { return t.call(opEqual).tensor(b).one() }

// NotZero returns t != 0, as Bool.
func (t Tensor) NotZero() Tensor { return t.call(opNotZero).int(0).one() }

// Where returns a where the Bool tensor t holds, and b elsewhere.
func (t Tensor) Where(a, b Tensor) Tensor { return t.call(opWhere).tensor(a).tensor(b).one() }

// CopyFrom overwrites t with b, which may have another device or element type.
func (t Tensor) CopyFrom(b Tensor) { t.call(opCopyFrom).tensor(b).run() }

// Fill overwrites every element with v.
func (t Tensor) Fill(v float64) { t.call(opFill).scalar(v).run() }
