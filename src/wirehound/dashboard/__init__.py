"""The Streamlit app: a thin layer over the Python API."""
