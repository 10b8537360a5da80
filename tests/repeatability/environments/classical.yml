# PyPI's numpy, scikit-learn and XGBoost.
platforms:
  linux-64: [python=3.12, {pip: [numpy, scikit-learn, xgboost-cpu]}]
