# What NumPy has removed or changed since 1.18, the last release that TensorFlow 1.15 took.
numpy:
  builtins: bool complex float int long=int object str unicode=str
  numpy: >-
    Inf=inf Infinity=inf NAN=nan NaN=nan PINF=inf alltrue=all bool8=bool_ cfloat=complex128
    complex_=complex128 cumproduct=cumprod float_=float64 infty=inf int0=intp longfloat=longdouble mat=asmatrix
    object0=object_ product=prod rank=ndim round_=round row_stack=vstack sometrue=any str0=str_ string_=bytes_
    trapz trapz=trapezoid typeDict=sctypeDict uint0=uintp unicode_=str_
  numpy.exceptions: AxisError ComplexWarning VisibleDeprecationWarning
  ours.removed.libraries.numpy_1: >-
    NINF NZERO PZERO array asanyarray asarray asfarray asscalar cast column_stack dstack fromstring hstack in1d math
    percentile quantile reshape save savez savez_compressed stack vstack warnings
